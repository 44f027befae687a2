import assert from 'node:assert/strict';
import { test } from 'node:test';

import { type Item, positionIncludes, statusPrometheus } from '../src/index.ts';
import { expect, ids, setUp, TABLE } from './support.ts';

test('an awaited mark follows the write, whether or not it matched', async (t) => {
  const { sql, stream } = await setUp(t);
  const feed = await stream.subscribe({ table: TABLE, condition: { id: 1 } });
  const items: Item[] = [];
  const reading = (async () => {
    for await (const batch of stream) items.push(...batch.items);
  })();
  for (const id of [1, 2]) {
    const earlier = await feed.mark();
    const written = await sql.query<{ txid: string }>(
      `INSERT INTO notes VALUES (${id}) RETURNING pg_current_xact_id() AS txid`,
    );
    const txid = written.rows[0]?.txid ?? '';
    for (const position of await Promise.all([feed.mark(), feed.mark(), feed.mark()])) {
      assert.ok(positionIncludes(position, txid));
    }
    assert.deepEqual(ids(items), [1]);
    assert.ok(!positionIncludes(earlier, BigInt(txid)));
  }

  feed.pause();
  const unanswered = assert.rejects(feed.mark(), { code: 'cancelled' });
  await stream.close();
  await Promise.all([reading, unanswered, assert.rejects(feed.mark(), { code: 'cancelled' })]);
  assert.throws(() => positionIncludes('x', 1), /garbled/);
  for (const txid of [-1, 1.5, 'one', 2n ** 64n]) {
    assert.throws(() => positionIncludes('x', txid), /txid/);
  }
});

test('a delete names its writer, and counts until it is acknowledged', async (t) => {
  const { sql, options, device, stream } = await setUp(t);
  await sql.query('INSERT INTO notes VALUES (1)');
  await device.makeSubscribable(TABLE, { context: ['app.user_id', 'app.unset'] });
  const audit = await stream.subscribe({ table: TABLE, context: true });
  await expect(stream, 'ready');
  await sql.query('SET app.user_id = 7; DELETE FROM notes');
  const batch = await expect(stream, 'events');
  assert.deepEqual(batch.items[0]?.context, { 'app.unset': null, 'app.user_id': '7' });
  assert.ok(audit.statistics().oldest_unacknowledged_ms > 0);
  batch.ack();
  assert.match(device.toPrometheus(), /^pgrt_oldest_unacknowledged_seconds\S+ 0\.000$/m);
  assert.match(await statusPrometheus(options), /^pgrt_database_tables 1$/m);
});
