import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Decimal, type Item, type Spec } from '../src/index.ts';
import { eventually, expect, ids, setUp, TABLE, takeItems } from './support.ts';

test('iteration yields matching changes, and ends when the device closes', async (t) => {
  const { sql, device, stream } = await setUp<string>(t);
  const subscription = await stream.subscribe({ table: TABLE, condition: { body: 'é😀' } }, 'mine');
  assert.equal(subscription.matchMode(), 'indexed');
  await sql.query(`INSERT INTO notes VALUES (1, 'é😀'), (2, 'other');
    UPDATE notes SET amount = 5; UPDATE notes SET body = 'é😀' WHERE id = 2;
    UPDATE notes SET body = NULL WHERE id = 1; DELETE FROM notes; TRUNCATE notes`);

  const items: Item[] = [];
  const kinds = new Set<string>();
  for await (const batch of stream) {
    assert.equal(batch.subscription, subscription);
    assert.equal(batch.subscription.tag, 'mine');
    kinds.add(batch.kind);
    items.push(...batch.items);
    if (items.length === 6) await device.close();
  }
  assert.deepEqual([...kinds], ['ready', 'events', 'closed']);
  assert.deepEqual(
    items.map((item) => item.op),
    ['insert', 'update', 'enter', 'leave', 'delete', 'truncate'],
  );
  assert.deepEqual(items[1]?.op === 'update' && items[1].patch, { amount: 5 });
});

test('big numbers are exact in conditions and in rows', async (t) => {
  const { sql, stream } = await setUp(t);
  const amount = new Decimal('0.10000000000000000001');
  await stream.subscribe({ table: TABLE, condition: { id: 9007199254740993n, amount } });
  await expect(stream, 'ready');
  await sql.query(
    'INSERT INTO notes VALUES (9007199254740992, NULL, $1), (9007199254740993, NULL, $1)',
    [amount.text],
  );
  const [item] = await takeItems(stream, 1);
  assert.deepEqual(item?.row, { id: 9007199254740993n, body: null, amount });
});

test('the reader wakes for every change', async (t) => {
  const { sql, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  await expect(stream, 'ready');
  for (let id = 0; id < 100; id++) {
    const [batch] = await Promise.all([
      stream.next(),
      sql.query(`INSERT INTO notes VALUES (${id})`),
    ]);
    assert.deepEqual(ids(batch?.items ?? []), [id]);
  }
});

test('a loop that throws has its batch delivered again', async (t) => {
  const { sql, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  await sql.query('INSERT INTO notes VALUES (1)');
  await assert.rejects(async () => {
    for await (const batch of stream) {
      if (ids(batch.items).includes(2)) throw new Error('handler failed');
      if (batch.kind === 'events') await sql.query('INSERT INTO notes VALUES (2)');
    }
  }, /handler failed/);
  assert.deepEqual(ids(await takeItems(stream, 1)), [2]);
});

test('initial rows come before ready, and a position resumes', async (t) => {
  const { sql, stream } = await setUp(t);
  await sql.query('INSERT INTO notes VALUES (1)');
  const first = await stream.subscribe({ table: TABLE, initial: true });
  const [row] = await takeItems(stream, 1);
  assert.deepEqual([row?.op, row?.txid], ['initial', undefined]);
  (await expect(stream, 'ready')).ack();
  first.close();
  await expect(stream, 'closed');
  await sql.query('INSERT INTO notes VALUES (2)');
  await stream.subscribe({ table: TABLE, after: first.position() });
  await expect(stream, 'ready');
  assert.deepEqual(ids(await takeItems(stream, 1)), [2]);
});

test('a paused subscription gets its changes on resuming, and cancelling closes it', async (t) => {
  const { sql, stream } = await setUp<string>(t);
  const paused = await stream.subscribe({ table: TABLE }, 'paused');
  await stream.subscribe({ table: TABLE }, 'live');
  await expect(stream, 'ready');
  await expect(stream, 'ready');
  paused.pause();
  for (const id of [1, 2]) {
    await sql.query(`INSERT INTO notes VALUES (${id})`);
    assert.equal((await expect(stream, 'events')).subscription.tag, 'live');
  }
  paused.resume();
  assert.deepEqual(ids(await takeItems(stream, 2)), [1, 2]);
  paused.cancel();
  paused.resume();
  assert.equal((await expect(stream, 'closed')).subscription, paused);
});

test('a schema change gives a gap with its reason', async (t) => {
  const { sql, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  await expect(stream, 'ready');
  await sql.query('ALTER TABLE notes RENAME body TO text');
  assert.equal((await expect(stream, 'gap')).reason, 'schema');
});

test('requests are answered on the stream, and a full queue does not starve the loop', async (t) => {
  const { device, stream } = await setUp<number>(t);
  for (let id = 0; id < 500; id++) stream.subscribeNowait({ table: TABLE, condition: { id } }, id);
  stream.subscribeNowait({ table: 'public.missing' }, -1);
  await eventually(() => device.statistics().queued_batches === 501);

  const answers = new Map<number, string>();
  let answersAtNextTurn = Infinity;
  for await (const batch of stream) {
    if (answers.size === 0) setImmediate(() => (answersAtNextTurn = answers.size));
    answers.set(batch.subscription.tag, batch.error?.message ?? batch.kind);
    for (const end = performance.now() + 0.1; performance.now() < end;); // A handler's work.
    if (answers.size === 501) break;
  }
  assert.match(answers.get(-1) ?? '', /missing/);
  assert.equal([...answers.values()].filter((answer) => answer === 'ready').length, 500);
  assert.ok(answersAtNextTurn < 501);
});

test('more blocking calls than koffi would queue all succeed', async (t) => {
  const { stream } = await setUp(t);
  const all = await Promise.all(
    Array.from({ length: 270 }, () => stream.subscribe({ table: TABLE })),
  );
  assert.equal(new Set(all.map(({ id }) => id)).size, 270);
});

test('a wait ends by timeout, by signal or by closing, and allows one reader', async (t) => {
  const { stream } = await setUp(t);
  assert.equal(await stream.next({ timeoutMs: 5 }), undefined);
  await assert.rejects(stream.next({ signal: AbortSignal.timeout(5) }), { name: 'TimeoutError' });
  const waiting = assert.rejects(stream.next(), { code: 'cancelled' });
  await assert.rejects(stream.next(), { code: 'failed_precondition' });
  await stream.close();
  await waiting;
});

test('a bad spec is refused with its cause', async (t) => {
  const { stream } = await setUp(t);
  const cases: [object, RegExp][] = [
    [{ table: TABLE, colour: 1 }, /colour/],
    [{ table: TABLE, condition: { nobody: 1 } }, /nobody/],
    [{ table: TABLE, condition: { id: 'seven' } }, /seven/],
    [{ table: TABLE, condition: { _or: [{ body: undefined }] } }, /_or\.0\.body is undefined/],
    [{ table: TABLE, condition: Promise.resolve({ id: 1 }) }, /condition is of type Promise/],
    [{ table: TABLE, condition: new Map([['id', 1]]) }, /condition is of type Map/],
    [{ table: TABLE, condition: { body: () => 'a' } }, /body is a function/],
    [{ table: TABLE, condition: { body: new Date(NaN) } }, /body is an invalid date/],
    [{ table: TABLE, settings: { 'app.org': undefined } }, /app\.org is undefined/],
    [{ table: TABLE, role: undefined }, /role is undefined/],
  ];
  for (const [spec, message] of cases) {
    await assert.rejects(stream.subscribe(spec as Spec), { name: 'PgrtError', message });
  }
  assert.equal(await stream.next({ timeoutMs: 0 }), undefined);
});

test('ready warns of a policy that reads a table', async (t) => {
  const { sql, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  assert.equal((await expect(stream, 'ready')).warning, undefined);
  const role = `member_${String(sql.database)}`;
  await sql.query(`
    CREATE ROLE ${role};
    CREATE TABLE shared (id bigint);
    GRANT SELECT ON notes, shared TO ${role};
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (id IN (TABLE shared));
    SELECT postg_realtime.grant_subscriber('${role}');
    CREATE POLICY anybody ON postg_realtime.subscriptions USING (true)`);
  await stream.subscribe({ table: TABLE, role });
  assert.match((await expect(stream, 'ready')).warning ?? '', /notes reads tables/);
});
