import { constants } from 'node:buffer';

import { call, readError } from './calls.ts';
import { PgrtError } from './errors.ts';
import type { Handle } from './handle.ts';
import { type JsonObject, parseJson } from './json.ts';
import { native, type NativeFunction, type Out, type Pointer } from './native.ts';
import type { Subscription } from './subscription.ts';

const KINDS = ['ready', 'events', 'gap', 'closed', 'error', 'reset', 'mark'] as const;
const GAP_REASONS = ['expired', 'rewound', 'schema', 'unreadable'] as const;

/** `unknown` stands for what a later release of the library adds. */
export type BatchKind = (typeof KINDS)[number] | 'unknown';
export type GapReason = (typeof GAP_REASONS)[number] | 'unknown';

interface ItemHeader {
  /** Opaque and never reused, so safe to deduplicate on. */
  id: string;
  table: string;
  /** The writer's transaction. Absent for an initial row, and in a live query. */
  txid?: string;
  /** In a live query with `order_by`: the row's place, from 0, once this item is applied. */
  index?: number;
  /** With the spec's `context`: the writer's settings. Absent for an initial row. */
  context?: Record<string, string | null>;
  /** When the row was written or loaded, as ISO 8601 in UTC. */
  time: string;
}

/** One change, or one initial row. `key` is null if the table has no primary key. */
export type Item = ItemHeader &
  (
    | {
        op: 'initial' | 'insert' | 'delete' | 'enter' | 'leave';
        key: JsonObject | null;
        row: JsonObject;
      }
    | { op: 'update'; key: JsonObject | null; row: JsonObject; old: JsonObject; patch: JsonObject }
    | { op: 'truncate'; key?: undefined; row?: undefined }
  );

function refuseOversized(): never {
  throw new PgrtError(
    'resource_exhausted',
    'the batch is larger than a JavaScript string can be; acknowledge it and refetch, or ' +
      'subscribe with `columns` that leave out the huge value',
  );
}

// Acknowledgement is cumulative, so many batches are never settled themselves.
const unsettled = new FinalizationRegistry<Pointer>((batch) => {
  native().batchFree(batch);
});

/** One subscription's share of one page of the log. It stays readable after it is settled. */
export class Batch<Tag = void> {
  readonly subscription: Subscription<Tag>;
  readonly kind: BatchKind;
  /** Resuming from here delivers what follows. Absent for initial rows, `closed` and `error`. */
  readonly position: string | undefined;
  /** Why there is a `gap`. */
  readonly reason: GapReason | undefined;
  /** Of `ready`: a limit on what this subscription can promise, if there is one. */
  readonly warning: string | undefined;
  /** Of a `mark` that was asked for: the number of the latest request that it answers. */
  readonly request: number | undefined;
  /** The cause of an `error`. */
  readonly error: PgrtError | undefined;
  /**
   * The whole batch as one line of JSON, with numbers as Postgres wrote them. Reading this or
   * `items` throws `resource_exhausted` if that is more than a string can hold.
   */
  readonly json: string = '';
  readonly #stream: Handle;
  #pointer: Pointer | null;
  #items: Item[] | undefined;

  /** @internal */
  constructor(pointer: Pointer, stream: Handle, subscription: Subscription<Tag>) {
    const c = native();
    this.#pointer = pointer;
    this.#stream = stream;
    unsettled.register(this, pointer, this);
    this.subscription = subscription;
    this.kind = KINDS[c.batchKind(pointer) - 1] ?? 'unknown';
    this.position = c.batchPosition(pointer) ?? undefined;
    const size: Out<number> = [null];
    c.batchJsonSize(pointer, size);
    if ((size[0] ?? 0) <= constants.MAX_STRING_LENGTH) this.json = c.batchJson(pointer, null);
    else Object.defineProperty(this, 'json', { enumerable: false, get: refuseOversized });
    if (this.kind === 'ready') this.warning = c.batchWarning(pointer) ?? undefined;
    if (this.kind === 'mark') this.request = c.batchRequest(pointer) || undefined;
    if (this.kind === 'gap') this.reason = GAP_REASONS[c.batchGapReason(pointer) - 1] ?? 'unknown';
    if (this.kind === 'error') this.error = readError(c.batchError(pointer));
  }

  /** In order, and parsed on first use. Empty unless the kind is `events`. */
  get items(): Item[] {
    return (this.#items ??= (parseJson(this.json) as { items?: Item[] }).items ?? []);
  }

  /** Marks this batch, and its subscription's earlier ones, as handled. The first verdict counts. */
  ack(): void {
    this.#settle(native().streamAck);
  }

  /** Has everything after the last acknowledged batch delivered again, after a backoff. */
  reject(): void {
    this.#settle(native().streamReject);
  }

  #settle(verdict: NativeFunction<number>): void {
    const pointer = this.#pointer;
    if (pointer === null) return;
    this.#pointer = null;
    unsettled.unregister(this);
    try {
      if (this.#stream.isOpen()) call(verdict, this.#stream.pointer, pointer);
    } finally {
      native().batchFree(pointer);
    }
  }
}
