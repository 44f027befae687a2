// Turns the library's batches into the values behind the payload types.

import { type Batch, Decimal, type Item, type JsonObject, parseJson } from 'libpgrt';

import { clientError, forClient } from './errors.ts';
import type { ListPayload } from './live-list.ts';
import type { Patch } from './row-types.ts';
import type { Selection } from './selection.ts';

export interface Update {
  key: JsonObject;
  patch: Patch;
  entered: boolean;
}

export interface Payload {
  eventId: string;
  items: (JsonObject | Update)[];
  left: JsonObject[];
  ready: boolean;
  gap: string | null;
}

/** An error is an event too, because a failing iterator would close the client's whole socket. */
export type Event = Payload | ListPayload | { error: Error };

/** As `batch.items`, which would read a numeric's 1.50 as 1.5. */
export function itemsOf(batch: Batch<unknown>): Item[] {
  return (parseJson(batch.json, (text) => new Decimal(text)) as { items?: Item[] }).items ?? [];
}

function payload(eventId: string, parts: Partial<Payload> = {}): Payload {
  return { eventId, items: [], left: [], ready: false, gap: null, ...parts };
}

function gap(eventId: string, reason: string, { notices }: Selection): Event {
  if (notices.has('gap')) return payload(eventId, { gap: reason });
  const message = `Changes may have been missed (${reason}), so refetch. The subscription goes on.`;
  return { error: clientError('gap', message, { reason: reason.toUpperCase() }) };
}

/** Items and leaves go in separate events, so that their order survives. */
function changes(items: Item[], selection: Selection): Event[] {
  const events: Event[] = [];
  const append = <List extends 'items' | 'left'>(id: string, list: List): Payload[List] => {
    let last = events.at(-1);
    if (!last || !('items' in last) || last[list].length === 0) events.push((last = payload(id)));
    last.eventId = id;
    return last[list];
  };
  for (const item of items) {
    switch (item.op) {
      case 'insert':
      case 'delete':
        append(item.id, 'items').push(item.row);
        break;
      case 'update':
        append(item.id, 'items').push({
          key: item.old,
          patch: { changed: item.patch, row: item.row },
          entered: false,
        });
        break;
      case 'enter':
        append(item.id, 'items').push({
          key: item.row,
          patch: { changed: item.row, row: item.row },
          entered: true,
        });
        break;
      case 'leave':
        if (selection.notices.has('left')) append(item.id, 'left').push(item.row);
        break;
      case 'truncate':
        events.push(gap(item.id, 'truncated', selection));
        break;
    }
  }
  return events;
}

export function eventsOf(batch: Batch<unknown>, selection: Selection): Event[] {
  const noticeId = `${batch.kind}-${batch.position ?? ''}`;
  switch (batch.kind) {
    case 'events':
      return changes(itemsOf(batch), selection);
    case 'ready':
      return selection.notices.has('ready') ? [payload(noticeId, { ready: true })] : [];
    case 'gap':
      return [gap(noticeId, batch.reason ?? 'unknown', selection)];
    case 'error':
      return [{ error: forClient(batch.error) }];
    default:
      return [];
  }
}
