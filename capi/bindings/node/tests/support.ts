import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { TestContext } from 'node:test';
import { setTimeout } from 'node:timers/promises';

import pg from 'pg';

import { type Batch, type BatchKind, Device, type EventStream, type Item } from '../src/index.ts';

export const TABLE = 'public.notes';
const PATIENCE_MS = 30_000;

async function connect(database?: string): Promise<pg.Client> {
  const client = new pg.Client({ database });
  await client.connect();
  return client;
}

/** A database of the test's own with a subscribable table, and a device and a stream on it. */
export async function setUp<Tag = void>(t: TestContext) {
  const database = `node_${randomUUID().slice(0, 8)}`;
  const admin = await connect();
  await admin.query(`CREATE DATABASE ${database}`);
  const sql = await connect(database);
  await sql.query('CREATE TABLE notes (id bigint PRIMARY KEY, body text, amount numeric)');
  const options = { dsn: `dbname=${database}`, device_id: 'tests', poll_interval_ms: 5 };
  const device = await Device.open(options);
  const stream = device.openStream<Tag>({ retry_min_ms: 1 });
  t.after(async () => {
    await Promise.allSettled([stream.close(), device.close(), sql.end()]);
    await admin.query(`DROP DATABASE ${database} WITH (FORCE)`);
    await admin.end();
  });
  await device.makeSubscribable(TABLE);
  return { sql, options, device, stream };
}

/** The next batch, which must be of this kind. Does not acknowledge it. */
export async function expect<Tag>(stream: EventStream<Tag>, kind: BatchKind): Promise<Batch<Tag>> {
  const batch = await stream.next({ timeoutMs: PATIENCE_MS });
  assert.equal(batch?.kind, kind, batch?.json);
  return batch;
}

export async function takeItems<Tag>(stream: EventStream<Tag>, count: number): Promise<Item[]> {
  const items: Item[] = [];
  while (items.length < count) {
    const batch = await expect(stream, 'events');
    items.push(...batch.items);
    batch.ack();
  }
  return items;
}

export function ids(items: Item[]): unknown[] {
  return items.map((item) => item.key?.id);
}

export async function eventually(check: () => Promise<boolean> | boolean): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await check())) {
    assert.ok(Date.now() < deadline, `never true: ${check.toString()}`);
    await setTimeout(10);
  }
}
