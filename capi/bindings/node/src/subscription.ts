import { call, callFor, takeText } from './calls.ts';
import { PgrtError } from './errors.ts';
import { native, type NativeFunction, type Out, type Pointer } from './native.ts';

const MATCH_MODES = ['indexed', 'scanned', 'indexed_postgres', 'postgres'] as const;

/** Where a condition is evaluated. The result is the same either way. */
export type MatchMode = (typeof MATCH_MODES)[number];

export interface SubscriptionStatistics {
  /** It is `starting` until `ready` has been sent. A replica with no partition is `standby`. */
  state: 'starting' | 'live' | 'behind' | 'paused' | 'standby' | 'ended';
  /** What it is waiting for. Empty if there is nothing. */
  delay: string;
  delayed_ms: number;
  unacknowledged_batches: number;
  /** The age of the oldest change that has been read for it and not acknowledged, or 0. */
  oldest_unacknowledged_ms: number;
  /** Of a live query: how it follows its own table at best. Empty for a feed. */
  level: 'refresh' | 'narrow' | 'in_process' | '';
  /** Of a shared subscription: those that this replica holds. */
  partitions: number[];
}

/** A table whose changes can alter a live query's result. */
export interface Dependency {
  table: string;
  through: 'query' | 'policy' | 'view';
  /** Which of its changes cost the query anything. With `refresh_ms` they are not followed. */
  narrowed_by: 'condition' | 'join' | 'concerns' | 'nothing' | 'refresh_ms';
}

interface PendingMark {
  request: number;
  resolve: (position: string) => void;
  reject: (error: PgrtError) => void;
}

/**
 * No call waits for the database. A subscription is released once its last batch is read, so it
 * needs closing only to end it early. `pause`, `resume`, `setLimit` and `cancel` do nothing once it
 * has ended.
 */
export class Subscription<Tag = void> implements Disposable {
  /** Its name, if it is permanent. */
  readonly id: string;
  /** The value given on subscribing. */
  readonly tag: Tag;
  #pointer: Pointer | null;
  #lastPosition: string | undefined;
  // Oldest first.
  readonly #marks: PendingMark[] = [];

  /** @internal */
  constructor(pointer: Pointer | null, tag: Tag) {
    this.id = native().subscriptionId(pointer);
    this.tag = tag;
    this.#pointer = pointer;
  }

  /** Stops delivery after the batches already queued. The log keeps what follows. */
  pause(): void {
    this.#steer(native().subscriptionPause);
  }

  resume(): void {
    this.#steer(native().subscriptionResume);
  }

  /** Ends the subscription, drops its queued batches and, if it is permanent, deletes it. */
  cancel(): void {
    this.#steer(native().subscriptionCancel);
  }

  /**
   * Asks for a `mark` that follows all that has committed by now, even if nothing matched. Resolves
   * to its position once the stream's reader has taken it, so do not await it inside that loop.
   * Rejects if the subscription is shared, or ends first.
   */
  mark(): Promise<string> {
    return new Promise((resolve, reject) => {
      const request: Out<number> = [null];
      call(native().subscriptionMark, this.#open(), request);
      this.#marks.push({ request: Number(request[0]), resolve, reject });
    });
  }

  /** @internal */
  answerMarks(request: number, position: string): void {
    const answered = this.#marks.filter((mark) => mark.request <= request).length;
    for (const mark of this.#marks.splice(0, answered)) mark.resolve(position);
  }

  /** @internal */
  failMarks(error?: PgrtError): void {
    for (const mark of this.#marks.splice(0)) {
      mark.reject(error ?? new PgrtError('cancelled', 'the subscription is closed'));
    }
  }

  /** Changes the limit of a live query with `order_by`, which is sent only the difference. */
  setLimit(limit: number): void {
    // A fraction would be cut short on its way to C.
    if (!Number.isSafeInteger(limit) || limit < 1) {
      throw new PgrtError('invalid_argument', 'limit must be a whole number, 1 or more');
    }
    try {
      call(native().subscriptionSetLimit, this.#open(), limit);
    } catch (error) {
      if (this.statistics().state !== 'ended') throw error;
    }
  }

  /** The tables that a live query reads. Empty for a feed, and until its spec is accepted. */
  dependencies(): Dependency[] {
    if (this.#pointer === null) return [];
    const text = callFor(native().subscriptionDependencies, this.#pointer);
    return JSON.parse(takeText(text)) as Dependency[];
  }

  /** The position after everything acknowledged. It advances even while nothing matches. */
  position(): string {
    if (this.#lastPosition !== undefined) return this.#lastPosition;
    return takeText(callFor(native().subscriptionPosition, this.#open()));
  }

  matchMode(): MatchMode {
    const mode: Out<number> = [null];
    call(native().subscriptionMatchMode, this.#open(), mode);
    return MATCH_MODES[Number(mode[0]) - 1] as MatchMode;
  }

  /** Whether it is keeping up and, if not, why. */
  statistics(): SubscriptionStatistics {
    if (this.#pointer === null) {
      return {
        state: 'ended',
        delay: '',
        delayed_ms: 0,
        unacknowledged_batches: 0,
        oldest_unacknowledged_ms: 0,
        level: '',
        partitions: [],
      };
    }
    const text = callFor(native().subscriptionStatistics, this.#pointer);
    return JSON.parse(takeText(text)) as SubscriptionStatistics;
  }

  /** Ends a temporary subscription and only detaches a permanent one. Its last batch is `closed`. */
  close(): void {
    if (this.#pointer === null) return;
    const position: Out<Pointer> = [null];
    if (native().subscriptionPosition(this.#pointer, position, null) === 0) {
      this.#lastPosition = takeText(position[0]);
    }
    native().subscriptionFree(this.#pointer);
    this.#pointer = null;
    this.failMarks();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #steer(fn: NativeFunction<number>): void {
    try {
      if (this.#pointer !== null) call(fn, this.#pointer);
    } catch (error) {
      // It has ended, and its last batch is still in the queue.
      if (!(error instanceof PgrtError && error.code === 'failed_precondition')) throw error;
    }
  }

  #open(): Pointer {
    if (this.#pointer !== null) return this.#pointer;
    throw new PgrtError('cancelled', 'the subscription is closed');
  }
}
