// Follows a live query's batches, and gives one event for each state of its list.

import { type Batch, type Decimal, type Item, type JsonObject, stringifyJson } from 'libpgrt';

import { forClient } from './errors.ts';
import { type Event, itemsOf } from './events.ts';

export interface ListChange {
  /** Null for a row that enters. */
  from: number | null;
  /** Null for a row that leaves. */
  to: number | null;
  node: JsonObject;
}

export interface ListPayload {
  eventId: string;
  reset: boolean;
  nodes: JsonObject[];
  changes: ListChange[];
}

export class LiveList {
  #keys: string[] = [];
  #nodes: JsonObject[] = [];
  /** Since the last event. */
  #changes: ListChange[] = [];
  #reset = true;
  #events = 0;

  /** Between `ready` and the marks, the list may be one that never existed. */
  eventsOf(batch: Batch<unknown>): Event[] {
    switch (batch.kind) {
      case 'events':
        for (const item of itemsOf(batch)) this.#apply(item);
        return [];
      case 'reset':
        [this.#keys, this.#nodes, this.#changes, this.#reset] = [[], [], [], true];
        return [];
      case 'ready':
      case 'mark':
        return this.#reset || this.#changes.length > 0 ? [this.#publish(batch)] : [];
      case 'error':
        return [{ error: forClient(batch.error) }];
      default:
        return [];
    }
  }

  #apply(item: Item): void {
    if (item.op === 'truncate') return;
    const key = stringifyJson(item.key);
    const from = item.op === 'update' || item.op === 'leave' ? this.#keys.indexOf(key) : null;
    const to = item.op === 'leave' ? null : Number((item.index as unknown as Decimal).text);
    if (from !== null) {
      this.#keys.splice(from, 1);
      this.#nodes.splice(from, 1);
    }
    if (to !== null) {
      this.#keys.splice(to, 0, key);
      this.#nodes.splice(to, 0, item.row);
    }
    this.#changes.push({ from, to, node: item.row });
  }

  #publish({ position }: Batch<unknown>): ListPayload {
    const payload = {
      eventId: `${++this.#events}-${position ?? ''}`,
      reset: this.#reset,
      nodes: [...this.#nodes],
      changes: this.#changes,
    };
    [this.#changes, this.#reset] = [[], false];
    return payload;
  }
}
