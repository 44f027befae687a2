import { setImmediate } from 'node:timers/promises';

import { Batch } from './batch.ts';
import { callAsyncFor, callFor, onWorker } from './calls.ts';
import { Doorbell } from './doorbell.ts';
import { PgrtError } from './errors.ts';
import { Handle } from './handle.ts';
import { native, type Pointer } from './native.ts';
import { type Spec, specJson } from './spec.ts';
import { Subscription } from './subscription.ts';

export interface WaitOptions {
  /** How long to wait for a batch. Default: no limit. */
  timeoutMs?: number;
  /** Aborting it makes the call throw the signal's reason. */
  signal?: AbortSignal;
}

// How long a reader may work through a full queue before timers and sockets get a turn.
const TIME_SLICE_MS = 4;

/** A bounded queue of batches for any number of subscriptions, with one reader at a time. */
export class EventStream<Tag = void> implements AsyncIterable<Batch<Tag>>, AsyncDisposable {
  readonly #handle: Handle;
  readonly #doorbell: Doorbell;
  // By the library's tag. `ready` can overtake the worker thread's answer, hence the promises.
  readonly #subscriptions = new Map<number, Subscription<Tag> | Promise<Subscription<Tag>>>();
  #lastKey = 0;
  #reading = false;
  #sliceEnd = 0;

  /** @internal */
  constructor(pointer: Pointer | null) {
    this.#handle = new Handle('stream', pointer);
    try {
      this.#doorbell = new Doorbell(native().streamFd(pointer));
    } catch (error) {
      native().streamFree(pointer);
      throw error;
    }
  }

  /** Resolves once the spec is accepted. Every matching change that commits later is delivered. */
  subscribe(spec: Spec, tag: Tag): Promise<Subscription<Tag>> {
    const key = ++this.#lastKey;
    const accepted = this.#handle.use(async (stream) => {
      const pointer = await callAsyncFor(native().streamSubscribe, stream, specJson(spec), key);
      return this.#adopt(key, pointer, tag);
    });
    this.#subscriptions.set(key, accepted);
    return accepted.catch((error: unknown) => {
      this.#subscriptions.delete(key);
      throw error;
    });
  }

  /**
   * Returns at once and answers through the stream, with `ready` or `error`. Requests that wait
   * together share round trips, so this is the way to subscribe for many clients.
   */
  subscribeNowait(spec: Spec, tag: Tag): Subscription<Tag> {
    const key = ++this.#lastKey;
    const subscribe = native().streamSubscribeAsync;
    return this.#adopt(key, callFor(subscribe, this.#handle.pointer, specJson(spec), key), tag);
  }

  /**
   * One batch, to acknowledge or reject later, or `undefined` after the timeout. Throws
   * `cancelled` once the stream or its device is closed, and `aborted` once the device is fenced.
   */
  async next({ timeoutMs = Infinity, signal }: WaitOptions = {}): Promise<Batch<Tag> | undefined> {
    if (this.#reading) {
      throw new PgrtError('failed_precondition', 'the stream already has a reader');
    }
    this.#reading = true;
    try {
      const now = performance.now();
      if (now > this.#sliceEnd) await this.#startSliceAfter(setImmediate());
      for (;;) {
        signal?.throwIfAborted();
        const pointer = callFor(native().streamNext, this.#handle.pointer, 0);
        if (pointer !== null) return await this.#receive(pointer);
        const left = now + timeoutMs - performance.now();
        if (!(left > 0)) return undefined;
        await this.#startSliceAfter(this.#doorbell.wait(left, signal));
      }
    } finally {
      this.#reading = false;
    }
  }

  /**
   * Yields batches until the stream or its device is closed. Going round the loop acknowledges the
   * batch, and leaving the loop rejects it, unless the body has done either.
   */
  async *batches({ signal }: Pick<WaitOptions, 'signal'> = {}): AsyncGenerator<Batch<Tag>, void> {
    for (;;) {
      let batch;
      try {
        batch = await this.next({ signal });
      } catch (error) {
        if (error instanceof PgrtError && error.code === 'cancelled') return;
        throw error;
      }
      if (!batch) continue;
      try {
        yield batch;
        batch.ack();
      } finally {
        batch.reject();
      }
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<Batch<Tag>, void> {
    return this.batches();
  }

  /** Ends or detaches the stream's subscriptions, and ends iteration. */
  close(): Promise<void> {
    this.#doorbell.close();
    return this.#handle.release(async (stream) => {
      for (const subscription of this.#subscriptions.values()) {
        if (subscription instanceof Subscription) subscription.close();
      }
      this.#subscriptions.clear();
      await onWorker(native().streamFree, stream);
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #startSliceAfter(pause: Promise<void>): Promise<void> {
    await pause;
    this.#sliceEnd = performance.now() + TIME_SLICE_MS;
  }

  #adopt(key: number, pointer: Pointer | null, tag: Tag): Subscription<Tag> {
    const subscription = new Subscription(pointer, tag);
    this.#subscriptions.set(key, subscription);
    return subscription;
  }

  async #receive(pointer: Pointer): Promise<Batch<Tag>> {
    const key = native().batchTag(pointer);
    const subscription = await this.#subscriptions.get(key);
    if (!subscription) {
      native().batchFree(pointer);
      throw new PgrtError('internal', 'received a batch for a subscription that has ended');
    }
    const batch = new Batch(pointer, this.#handle, subscription);
    if (batch.request && batch.position) subscription.answerMarks(batch.request, batch.position);
    if (batch.kind === 'closed' || batch.kind === 'error') {
      this.#subscriptions.delete(key);
      subscription.failMarks(batch.error);
      subscription.close();
    }
    return batch;
  }
}
