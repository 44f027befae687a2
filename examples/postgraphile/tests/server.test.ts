import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';

import pg from 'pg';
import { makePgService } from 'postgraphile/adaptors/pg';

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

test("a superuser's connection installs and reads, and lends its rights to nobody", async (t) => {
  const database = await createDatabase();
  const admin = new pg.Client({ database });
  await admin.connect();
  t.after(() => admin.end());
  const login = `${database}_login`;
  await admin.query(`CREATE ROLE ${login} LOGIN IN ROLE graphql_member NOINHERIT;
    CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO PUBLIC;
    CREATE TABLE app.notes (id int PRIMARY KEY); COMMENT ON TABLE app.notes IS '@behavior +subscribable';
    GRANT SELECT ON app.notes TO PUBLIC; ALTER TABLE app.notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY even ON app.notes USING (id % 2 = 0); INSERT INTO app.notes VALUES (1), (2)`);
  const service = makePgService({
    connectionString: `postgres://${login}@/${database}`,
    superuserConnectionString: `postgres:///${database}`,
    pgSettingsForIntrospection: { role: 'graphql_member' },
    schemas: ['app'],
    pubsub: false,
  });
  const server = await startServer({ pgServices: [service] });
  t.after(() => server.close());
  await admin.query('CREATE POLICY anything ON postg_realtime.subscriptions USING (true)');
  const notes = (pgSettings: Record<string, string>) =>
    connect(t, pgSettings, server.address).run('subscription { notesLive { nodes { rowId } } }');

  assert.deepEqual(await notes({ role: 'graphql_member' }).event(), { nodes: [{ rowId: 2 }] });
  t.mock.method(console, 'warn', () => undefined);
  assert.match((await notes({}).error()).message, new RegExp(`${login} is not among`));
  await admin.query('SELECT postg_realtime.grant_subscriber($1)', [login]);
  assert.deepEqual(await notes({}).event(), { nodes: [{ rowId: 2 }] });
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
    allow_where_sql: true,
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
