import assert from 'node:assert/strict';
import { test } from 'node:test';

import type { Item, Spec } from '../src/index.ts';
import { expect, setUp, TABLE, takeItems } from './support.ts';

function places(items: Item[]): unknown[] {
  return items.map((item) => [item.op, item.key?.id, item.index]);
}

test('a window places its rows, scrolls and starts over', async (t) => {
  const { sql, device, stream } = await setUp(t);
  await sql.query('INSERT INTO notes SELECT generate_series(1, 3)');
  const window = await stream.subscribe({ table: TABLE, order_by: [{ id: 'desc' }], limit: 1 });
  assert.deepEqual(places(await takeItems(stream, 1)), [['initial', 3, 0]]);
  (await expect(stream, 'ready')).ack();
  const reads = window.dependencies().map(({ table, through }) => [table, through]);
  assert.deepEqual(reads, [[TABLE, 'query']]);
  assert.match(window.statistics().level, /^(refresh|narrow|in_process)$/);
  assert.equal(device.statistics().live_queries, 1);

  window.setLimit(2);
  const scrolled = await expect(stream, 'events');
  assert.deepEqual(places(scrolled.items), [['enter', 2, 1]]);
  scrolled.reject();
  await expect(stream, 'reset');
  assert.deepEqual(places(await takeItems(stream, 2)), [
    ['initial', 3, 0],
    ['initial', 2, 1],
  ]);

  assert.throws(() => {
    window.setLimit(1.5);
  }, /whole number/);
  window.close();
  window.setLimit(5);
  assert.deepEqual(window.dependencies(), []);
});

test('relations and aggregates are written as objects', async (t) => {
  const { sql, stream } = await setUp(t);
  await sql.query("INSERT INTO notes VALUES (1, 'a', 2), (2, 'a', 3), (3, 'b', 4)");
  const sameBody = { table: TABLE, on: { body: 'body' } };
  await stream.subscribe({
    table: TABLE,
    condition: { _exists: { ...sameBody, condition: { id: 1 } } },
    aggregate: { count: true, sum: ['amount'] },
  });
  assert.deepEqual((await takeItems(stream, 1))[0]?.row, { count: 2, sum: { amount: 5 } });

  const widened = { ...sameBody, condition: { id: undefined } };
  const spec = { table: TABLE, include: { a: { ...sameBody, include: { b: widened } } } };
  await assert.rejects(
    stream.subscribe(spec as unknown as Spec),
    /include.a.include.b.condition.id is undefined/,
  );
});

test('a feed has marks but no limit', async (t) => {
  const { sql, stream } = await setUp(t);
  const feed = await stream.subscribe({ table: TABLE, marks: true });
  await expect(stream, 'ready');
  await expect(stream, 'mark');
  await sql.query('INSERT INTO notes VALUES (1)');
  assert.deepEqual(places(await takeItems(stream, 1)), [['insert', 1, undefined]]);
  assert.ok((await expect(stream, 'mark')).position);
  assert.throws(() => {
    feed.setLimit(1);
  }, /order_by/);
});
