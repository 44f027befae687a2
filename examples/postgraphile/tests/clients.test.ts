import assert from 'node:assert/strict';
import { test } from 'node:test';

import { makePgService } from 'postgraphile/adaptors/pg';

import { hubFor } from '../src/hub.ts';
import { connect, countSubscriptions, eventually, reset, sql, startServer } from './support.ts';

const BY_NAME = `subscription ($name: String) {
  contactsCreated(condition: { name: $name }) { ready items { name } } }`;

test('hundreds of subscriptions each get their own row', async (t) => {
  await reset();
  const client = connect(t);
  const names = Array.from({ length: 200 }, (_, index) => String(index));
  const operations = await Promise.all(names.map((name) => client.subscribe(BY_NAME, { name })));
  await sql.query(`INSERT INTO app.contacts SELECT n, 'acme', n FROM generate_series(0, 199) n`);
  assert.deepEqual(
    await Promise.all(operations.map((operation) => operation.items(1))),
    names.map((name) => [{ name }]),
  );
  const devices = await sql.query(
    'SELECT DISTINCT worker_device_id FROM postg_realtime.subscriptions',
  );
  assert.deepEqual(devices.rows, [{ worker_device_id: 'tests' }]);
});

test('a client that stops or vanishes, even before it is ready, leaves nothing behind', async (t) => {
  await reset();
  const client = connect(t);
  const stopped = await client.subscribe(BY_NAME);
  await client.subscribe(BY_NAME);
  assert.equal(await countSubscriptions(), 2);
  await stopped.stop();
  await eventually(async () => (await countSubscriptions()) === 1);

  const hasty = Array.from({ length: 50 }, () => client.run(BY_NAME));
  await hasty[0]?.event();
  client.socket().terminate();
  await connect(t).subscribe(BY_NAME);
  await eventually(async () => (await countSubscriptions()) === 1);
});

test('a client that stops reading is paused, delays nobody and misses nothing', async (t) => {
  await reset();
  const service = makePgService({ pool: sql, schemas: ['app'], pubsub: false });
  const server = await startServer({
    pgServices: [service],
    pgRealtime: { readChunkSize: 10, pollIntervalMs: 5 },
    disablePlugins: ['PgIndexBehaviorsPlugin', 'NodePlugin'],
  });
  t.after(() => server.close());
  const { device } = await hubFor(service, {}).start();
  const slowClient = connect(t, {}, server.address);
  const slow = await slowClient.subscribe(
    'subscription { contactsCreated { ready items { age name } } }',
  );
  const fastClient = connect(t, {}, server.address);
  const fast = await fastClient.subscribe(
    'subscription { contactsCreated { ready items { age } } }',
  );
  slowClient.socket().pause();

  // Writes until the kernel's buffers, whose size varies, and then the plugin's are full.
  let written = 0;
  const write = async (): Promise<void> => {
    await sql.query(
      `INSERT INTO app.contacts (id, org_id, name, age)
       SELECT n, 'acme', repeat('x', 50000), n FROM generate_series($1::int, $1 + 19) n`,
      [written],
    );
    written += 20;
    await fast.items(20);
  };
  await eventually(async () => {
    await write();
    return device.statistics().subscriptions_behind === 1;
  });
  const delivered = device.statistics().items_delivered;
  await write();
  await write();
  assert.ok(device.statistics().items_delivered - delivered < 80);

  slowClient.socket().resume();
  const ages = (await slow.items(written)).map(({ age }) => age);
  assert.deepEqual(ages, [...Array(written).keys()]);

  await t.test('without node ids, a key has only its columns', async () => {
    const { fields } = await fastClient
      .run('{ __type(name: "ContactKey") { fields { name } } }')
      .event();
    assert.deepEqual(fields, [{ name: 'rowId' }]);
  });

  await t.test('releasing the service tells its clients', async () => {
    await service.release?.();
    assert.equal((await fast.error()).code, 'UNAVAILABLE');
    assert.equal(await fast.result(), undefined);
  });
});
