import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';

import * as pgrt from '../src/index.ts';
import { eventually, expect, ids, setUp, TABLE, takeItems } from './support.ts';

test('a permanent subscription keeps what was not acknowledged across a restart', async (t) => {
  const { sql, options, device, stream } = await setUp(t);
  await device.createPermanent({ table: TABLE, name: 'hook', additional_data: { n: 2n ** 70n } });
  const [spec] = await device.listPermanent();
  assert.deepEqual(spec?.additional_data?.n, 2n ** 70n);
  await sql.query('INSERT INTO notes VALUES (1)');
  assert.equal((await stream.subscribe(spec)).id, 'hook');
  await expect(stream, 'ready');
  await takeItems(stream, 1);
  await sql.query('INSERT INTO notes VALUES (2)');
  await expect(stream, 'events');
  await device.close();

  const restarted = await pgrt.Device.open(options);
  const again = restarted.openStream();
  try {
    await again.subscribe(spec);
    await expect(again, 'ready');
    assert.deepEqual(ids(await takeItems(again, 1)), [2]);
    await restarted.deletePermanent('hook');
    await expect(again, 'closed');
    assert.deepEqual(await restarted.listPermanent(), []);
  } finally {
    await Promise.all([again.close(), restarted.close()]);
  }
});

test('capture options apply, and removing the table ends its subscriptions', async (t) => {
  const { sql, device, stream } = await setUp(t);
  await device.makeSubscribable(TABLE, { row_filter: 'id > 1', columns: ['id', 'body'] });
  await stream.subscribe({ table: TABLE });
  await expect(stream, 'ready');
  await sql.query(`INSERT INTO notes VALUES (1, 'a', 1), (2, 'b', 2)`);
  assert.deepEqual((await takeItems(stream, 1))[0]?.row, { id: 2, body: 'b' });
  assert.equal(device.statistics().items_delivered, 1);
  await device.removeSubscribable(TABLE);
  assert.match((await expect(stream, 'error')).error?.message ?? '', /notes/);
});

test('concerns reach the database, and bad ones are refused', async (t) => {
  const { sql, device } = await setUp(t);
  await device.makeSubscribable(TABLE, { concerns: { body: "current_setting('app.body')" } });
  const { rows } = await sql.query('SELECT concerns::text FROM postg_realtime.tables');
  assert.match(JSON.stringify(rows), /app\.body/);
  await assert.rejects(device.makeSubscribable(TABLE, { concerns: { id: '1 +' } }), {
    message: /bad concerns for column id/,
  });
});

test('the event loop runs while a call waits for the database, and closing waits for it', async (t) => {
  const { sql, device } = await setUp(t);
  await sql.query('CREATE TABLE locked (id int PRIMARY KEY)');
  await sql.query('BEGIN; LOCK TABLE locked');
  const waiting = device.makeSubscribable('public.locked');
  await eventually(async () => {
    const others = await sql.query(`SELECT FROM pg_stat_activity
      WHERE query LIKE '%make_subscribable%' AND state = 'active' AND pid <> pg_backend_pid()`);
    await sql.query('SELECT pg_stat_clear_snapshot()');
    return others.rows.length > 0;
  });
  const closing = device.close();
  await sql.query('COMMIT');
  await waiting;
  await closing;
});

test('a fenced device fails its subscriptions and its iteration', async (t) => {
  const { options, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  const successor = await pgrt.Device.open(options);
  const kinds: string[] = [];
  await assert.rejects(
    async () => {
      for await (const batch of stream) kinds.push(batch.kind);
    },
    { code: 'aborted' },
  );
  await successor.close();
  assert.deepEqual(kinds, ['ready', 'error']);
});

test('statistics name what holds a subscription back', async (t) => {
  const { sql, options } = await setUp(t);
  const device = await pgrt.Device.open({ ...options, heartbeat_interval_ms: 50, pool_size: 1 });
  // Nobody reads this stream, so ready and one change fill it.
  const stream = device.openStream({ max_queued_items: 2 });
  try {
    const subscription = await stream.subscribe({ table: TABLE });
    let id = 0;
    await eventually(async () => {
      await sql.query('INSERT INTO notes VALUES ($1)', [++id]);
      return device.statistics().delays.length > 0;
    });
    const [delay] = device.statistics().delays;
    const own = subscription.statistics();
    assert.match(own.delay, /full/);
    assert.deepEqual([delay?.cause, delay?.subscriptions, own.state], [own.delay, 1, 'behind']);
    assert.ok(own.delayed_ms >= 1000 && own.unacknowledged_batches > 0);
    subscription.close();
    assert.equal(subscription.statistics().state, 'ended');
  } finally {
    await Promise.all([stream.close(), device.close()]);
  }
});

test('a lost connection is counted, and delivery goes on', async (t) => {
  const { sql, device, stream } = await setUp(t);
  await stream.subscribe({ table: TABLE });
  await expect(stream, 'ready');
  await sql.query(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()`);
  await sql.query('INSERT INTO notes VALUES (1)');
  assert.deepEqual(ids(await takeItems(stream, 1)), [1]);
  assert.ok(device.statistics().reconnects > 0);
});

test("the server's warnings become log records, which are taken once", async (t) => {
  const { sql, device } = await setUp(t);
  await sql.query(`CREATE FUNCTION warn() RETURNS event_trigger LANGUAGE plpgsql
      AS $$BEGIN RAISE WARNING 'someone ran DDL'; END$$;
    CREATE EVENT TRIGGER warn ON ddl_command_end EXECUTE FUNCTION warn()`);
  await device.removeSubscribable(TABLE);
  const warnings = (): pgrt.LogRecord[] =>
    device.takeLogs().filter(({ message }) => message.includes('someone ran DDL'));
  assert.equal(warnings()[0]?.level, 'warning');
  assert.deepEqual(warnings(), []);
});

test('closed objects give errors, in any order, and leak no descriptor', async (t) => {
  const { device, stream } = await setUp(t);
  const subscription = await stream.subscribe({ table: TABLE });
  const batch = await expect(stream, 'ready');
  const descriptors = (): number => readdirSync('/dev/fd').length;
  const before = descriptors();
  for (let round = 0; round < 50; round++) await device.openStream().close();
  await eventually(() => descriptors() < before + 10);

  await Promise.all([device.close(), device.close(), stream.close()]);
  batch.ack();
  subscription.cancel();
  const closed = { code: 'cancelled' };
  assert.throws(() => subscription.matchMode(), closed);
  assert.throws(() => device.openStream(), closed);
  assert.throws(() => stream.subscribeNowait({ table: TABLE }), closed);
  await assert.rejects(stream.subscribe({ table: TABLE }), closed);
  await assert.rejects(device.listPermanent(), closed);
});

test('administration needs no device', async (t) => {
  const { sql, options, device } = await setUp(t);
  await device.close();
  await pgrt.maintain(options);
  const { healthy, tables } = await pgrt.status(options);
  assert.deepEqual([healthy, tables[0]?.table], [true, TABLE]);
  const installed = async (): Promise<boolean> =>
    (await sql.query(`SELECT FROM pg_namespace WHERE nspname = 'postg_realtime'`)).rows.length > 0;
  await pgrt.uninstall(options);
  assert.equal(await installed(), false);
  await sql.query('CREATE PUBLICATION everything FOR ALL TABLES');
  assert.match((await pgrt.install(options)).join(), /everything/);
  assert.equal(await installed(), true);
  assert.match(pgrt.installScript(), /postg_realtime/);
});

test('bad options are refused with their cause', async (t) => {
  const { device } = await setUp(t);
  const open = (options: object): Promise<unknown> => pgrt.Device.open(options);
  await assert.rejects(open({ pollInterval: 1 }), {
    code: 'invalid_argument',
    message: /pollInterval/,
  });
  await assert.rejects(open({ read_chunk_size: -1 }), /read_chunk_size/);
  await assert.rejects(open({ device_id: 'a\0b' }), /NUL/);
  await assert.rejects(open({ dsn: 'dbname=nowhere', install: null }), /nowhere/);
  await assert.rejects(device.makeSubscribable(TABLE, { row_filter: 'nobody > 1' }), {
    sqlstate: '42703',
  });
});
