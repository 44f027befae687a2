import type { Batch, Subscription } from 'libpgrt';

import type { Demand } from './demand.ts';
import { clientError, forClient } from './errors.ts';
import type { Event } from './events.ts';

// With more JSON than this waiting for a client, its changes stay in the database's log.
const MAX_BUFFERED_CHARACTERS = 256 << 10;
const DONE = { done: true, value: undefined } as const;

/** One client's subscription, as the iterator that Grafast reads. */
export class Feed implements AsyncIterableIterator<Event> {
  readonly #eventsOf: (batch: Batch<Feed>) => Event[];
  readonly #demand: Demand;
  #subscription: Subscription<Feed> | undefined;
  #batches: Batch<Feed>[] = [];
  #bufferedCharacters = 0;
  #paused = false;
  /** Those of the batch in hand, last first. */
  #events: Event[] = [];
  #ended = false;
  #failure: Error | undefined;
  #reader: ((result: IteratorResult<Event>) => void) | undefined;

  /** `eventsOf` gets each batch once, in order. */
  constructor(eventsOf: (batch: Batch<Feed>) => Event[], demand: Demand) {
    this.#eventsOf = eventsOf;
    this.#demand = demand;
    demand.onOpen = () => this.#supply();
  }

  /** Subscribes, unless the client has gone already. */
  start(subscribe: () => Subscription<Feed>): void {
    if (!this.#ended) this.#subscription = subscribe();
  }

  push(batch: Batch<Feed>): void {
    if (this.#ended) return;
    if (batch.kind === 'closed') {
      this.fail(clientError('unavailable', 'The server ended the subscription. Subscribe again.'));
      return;
    }
    this.#batches.push(batch);
    this.#bufferedCharacters += batch.json.length;
    this.#ended = batch.kind === 'error';
    this.#supply();
    if (!this.#paused && this.#bufferedCharacters > MAX_BUFFERED_CHARACTERS) {
      this.#paused = true;
      this.#subscription?.pause();
    }
  }

  /** Ends with an error, after whatever is buffered. */
  fail(error: unknown): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#failure = forClient(error);
    this.#subscription?.close();
    this.#supply();
  }

  next(): Promise<IteratorResult<Event>> {
    return new Promise((resolve) => {
      this.#reader = resolve;
      this.#supply();
    });
  }

  return(): Promise<IteratorResult<Event>> {
    this.#discard();
    this.#reader?.(DONE);
    return Promise.resolve(DONE);
  }

  throw(): Promise<IteratorResult<Event>> {
    return this.return();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #discard(): void {
    this.#ended = true;
    this.#batches = [];
    this.#events = [];
    this.#failure = undefined;
    this.#subscription?.close();
  }

  #supply(): void {
    const reader = this.#reader;
    if (!reader || !this.#demand.open) return;
    const event = this.#take();
    if (!event && !this.#ended) return;
    this.#reader = undefined;
    this.#demand.open = false;
    reader(event ? { done: false, value: event } : DONE);
  }

  #take(): Event | undefined {
    try {
      while (this.#events.length === 0) {
        const batch = this.#batches.shift();
        if (!batch) return this.#whenDrained();
        this.#bufferedCharacters -= batch.json.length;
        this.#events = this.#eventsOf(batch).reverse();
      }
      return this.#events.pop();
    } catch (error) {
      // It harms this client alone.
      this.#discard();
      return { error: forClient(error) };
    }
  }

  #whenDrained(): Event | undefined {
    if (this.#paused && !this.#ended) {
      this.#paused = false;
      this.#subscription?.resume();
    }
    const error = this.#failure;
    this.#failure = undefined;
    return error && { error };
  }
}
