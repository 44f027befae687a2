import { PgrtError } from './errors.ts';
import type { Pointer } from './native.ts';

/** A C handle that is never used after it is freed, nor freed while a worker thread uses it. */
export class Handle {
  readonly #noun: string;
  readonly #calls = new Set<Promise<unknown>>();
  #pointer: Pointer | null;
  #released: Promise<void> | undefined;

  constructor(noun: string, pointer: Pointer | null) {
    this.#noun = noun;
    this.#pointer = pointer;
  }

  isOpen(): boolean {
    return this.#pointer !== null;
  }

  /** For a call on this thread. */
  get pointer(): Pointer {
    if (this.#pointer !== null) return this.#pointer;
    throw new PgrtError('cancelled', `the ${this.#noun} is closed`);
  }

  /** For calls on other threads. */
  async use<T>(work: (pointer: Pointer) => Promise<T>): Promise<T> {
    const result = work(this.pointer);
    this.#calls.add(result);
    try {
      return await result;
    } finally {
      this.#calls.delete(result);
    }
  }

  /** Refuses new calls, waits for running ones and then runs `free`, once. */
  release(free: (pointer: Pointer | null) => Promise<void> | void): Promise<void> {
    const pointer = this.#pointer;
    this.#pointer = null;
    return (this.#released ??= Promise.allSettled(this.#calls).then(() => free(pointer)));
  }
}
