import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';

import { deviceOptions, type Service } from '../src/options.ts';
import { connect, createDatabase, eventually, startServer } from './support.ts';

test('the example server does what its greeting says, and stops on a signal', async (t) => {
  const child = spawn(
    process.execPath,
    [join(import.meta.dirname, '../server/main.ts'), '--port', '0'],
    {
      env: { ...process.env, PGDATABASE: await createDatabase() },
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  );
  t.after(() => child.kill('SIGKILL'));
  let greeting = '';
  child.stdout.on('data', (text: Buffer) => (greeting += text.toString()));
  await eventually(() => greeting.includes('mutation'));
  const find = (pattern: RegExp): string => pattern.exec(greeting)?.[0] ?? '';
  const address = find(/127\.0\.0\.1:\d+/);

  const client = connect(t, { role: 'postgres' }, address);
  const created = await client.subscribe(find(/subscription .*/).replace('eventId', 'ready'));
  await client.run(find(/mutation .*/)).event();
  assert.deepEqual(await created.items(1), [{ rowId: '1', name: 'Ada' }]);
  const foreign = client.run(
    'subscription { contactsCreated(condition: { orgId: "other" }) { ready } }',
  );
  assert.equal((await foreign.error()).code, 'PERMISSION_DENIED');

  const response = await fetch(`http://${address}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/graphql-response+json' },
    body: JSON.stringify({ query: 'subscription { contactsCreated { nobody } }' }),
  });
  assert.equal(response.status, 400);
  assert.match(await response.text(), /nobody/);

  child.kill('SIGTERM');
  assert.deepEqual(await once(child, 'exit'), [0, null]);
});

test('a device that cannot open is logged, and fails subscriptions but not queries', async (t) => {
  const log = t.mock.method(console, 'error', () => undefined);
  const server = await startServer({ pgRealtime: { pollIntervalMs: -1 } });
  t.after(() => server.close());
  assert.match(String(log.mock.calls[0]?.arguments[1]), /poll_interval_ms/);
  const client = connect(t, {}, server.address);
  const error = await client.run('subscription { contactsCreated { ready } }').error();
  assert.equal(error.code, 'UNAVAILABLE');
  assert.deepEqual(await client.run('{ allPlains { totalCount } }').event(), { totalCount: 0 });
});

test("the device's options come from the preset and the pool", () => {
  const service = (options: object): Service =>
    ({ name: 'main', adaptorSettings: { pool: { options } } }) as Service;
  const preset = {
    subscriptions: { deviceId: 'a', readChunkSize: 7 },
    pgRealtime: { deviceId: 'b', pollIntervalMs: 9, subscribableRoles: ['r'] },
  };
  assert.deepEqual(deviceOptions(service({ database: "it's", port: 5 }), preset), {
    dsn: "port='5' dbname='it\\'s'",
    device_id: 'b',
    poll_interval_ms: 9,
    read_chunk_size: 7,
    subscribable_roles: ['r'],
  });
  assert.throws(
    () => deviceOptions(service({ ssl: true }), preset),
    /Set pgRealtime.connectionString/,
  );
  assert.throws(
    () => deviceOptions(service({}), { pgRealtime: { deviceID: 'a' } as object }),
    /"deviceID"/,
  );
});
