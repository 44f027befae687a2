import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { TestContext } from 'node:test';
import { setTimeout } from 'node:timers/promises';

import { createClient, type FormattedExecutionResult } from 'graphql-ws';
import { install, parseJson } from 'libpgrt';
import pg from 'pg';
import { makePgService } from 'postgraphile/adaptors/pg';
import { PostGraphileAmberPreset } from 'postgraphile/presets/amber';
import WebSocket from 'ws';

import { serve, type Server } from '../server/serve.ts';
import { PgRealtimePlugin } from '../src/index.ts';
import { conditionPlugins } from './condition-plugins.ts';

const PATIENCE_MS = 30_000;

export async function createDatabase(): Promise<string> {
  const database = `graphql_${randomUUID().slice(0, 8)}`;
  const admin = new pg.Client();
  await admin.connect();
  await admin.query(`CREATE DATABASE ${database}`);
  await admin.query(`ALTER DATABASE ${database} SET timezone = 'UTC'`);
  await admin.query(
    'DO $$BEGIN CREATE ROLE graphql_member; EXCEPTION WHEN duplicate_object THEN END$$',
  );
  await admin.end();
  return database;
}

const database = await createDatabase();
await install({ dsn: `dbname=${database}` });
export const sql = new pg.Pool({ database });
await sql.query(await readFile(new URL('schema.sql', import.meta.url), 'utf8'));

/** What other plugins do to a schema: set behaviors and wrap plans. */
const NeighbourPlugin: GraphileConfig.Plugin = {
  name: 'NeighbourPlugin',
  schema: {
    entityBehavior: {
      pgResource: {
        override: (behavior, { name }) =>
          String(name).startsWith('tagged') ? [behavior, 'subscribable'] : behavior,
      },
    },
    hooks: {
      GraphQLObjectType_fields_field: (field, { grafast }, { Self, scope }) =>
        Self.name === 'OrderLine' && scope.fieldName === 'note'
          ? { ...field, plan: () => grafast.constant('masked') }
          : field,
    },
  },
};

export function startServer(overrides: GraphileConfig.Preset = {}): Promise<Server> {
  return serve(
    {
      extends: [PostGraphileAmberPreset],
      plugins: [PgRealtimePlugin, NeighbourPlugin],
      disablePlugins: ['PgIndexBehaviorsPlugin'],
      pgServices: [makePgService({ pool: sql, schemas: ['app'], pubsub: false })],
      grafast: {
        // Stands in for a session lookup, so that each test can be a different user.
        context: ({ ws }) => ({ pgSettings: ws?.connectionParams as Record<string, string> }),
      },
      ...overrides,
    },
    0,
  );
}

export const server = await startServer({
  plugins: [PgRealtimePlugin, NeighbourPlugin, ...conditionPlugins],
  subscriptions: { deviceId: 'tests', pollIntervalMs: 5, subscribableRoles: ['graphql_member'] },
  pgRealtime: { readChunkSize: 50 },
});

export async function eventually(check: () => Promise<boolean> | boolean): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await check())) {
    assert.ok(Date.now() < deadline, `never true: ${check.toString()}`);
    await setTimeout(10);
  }
}

export async function countSubscriptions(): Promise<number> {
  return (await sql.query('SELECT FROM postg_realtime.subscriptions')).rows.length;
}

export type Value = Record<string, unknown>;
export interface Payload extends Value {
  items: Value[];
}

/** The results of one operation, as the graphql-ws client reports them. */
export class Operation {
  readonly #results: AsyncIterator<FormattedExecutionResult<Value, unknown>, undefined>;

  constructor(results: AsyncIterator<FormattedExecutionResult<Value, unknown>, undefined>) {
    this.#results = results;
  }

  /** `undefined` once the operation is complete. */
  async result(): Promise<FormattedExecutionResult<Value, unknown> | undefined> {
    const timeout = setTimeout(PATIENCE_MS, undefined, { ref: false });
    const next = await Promise.race([this.#results.next(), timeout]);
    assert.ok(next, 'no result arrived');
    return next.value;
  }

  /** The root field's value in the next result, which must have no errors. */
  async event(): Promise<Payload> {
    const result = await this.result();
    assert.deepEqual(result?.errors, undefined);
    return Object.values(result?.data ?? {})[0] as Payload;
  }

  async items(count: number): Promise<Value[]> {
    const items: Value[] = [];
    while (items.length < count) items.push(...(await this.event()).items);
    return items;
  }

  async error(): Promise<{ code: unknown; message: string }> {
    const error = (await this.result())?.errors?.[0];
    assert.ok(error, 'the result has no error');
    return { code: error.extensions?.code, message: error.message };
  }

  async stop(): Promise<void> {
    await this.#results.return?.();
  }
}

export function connect(t: TestContext, pgSettings: Value = {}, address = server.address) {
  let socket: WebSocket | undefined;
  const client = createClient({
    url: `ws://${address}/graphql`,
    webSocketImpl: WebSocket,
    connectionParams: pgSettings,
    retryAttempts: 0,
    lazyCloseTimeout: PATIENCE_MS,
    jsonMessageReviver: (_key, value: unknown, at?: { source: string }) =>
      typeof value === 'number' && at ? parseJson(at.source) : value,
    on: { opened: (opened) => (socket = opened as WebSocket) },
  });
  t.after(() => socket?.terminate());
  const run = (query: string, variables?: Value): Operation =>
    new Operation(client.iterate({ query, variables }));
  return {
    run,
    socket: () => socket as WebSocket,
    /** Runs a subscription that selects `ready`, and waits for that. */
    async subscribe(query: string, variables?: Value): Promise<Operation> {
      const operation = run(query, variables);
      assert.equal((await operation.event()).ready, true);
      return operation;
    },
  };
}

/** Waits out the previous test's subscriptions, and empties the contacts. */
export async function reset(): Promise<void> {
  await eventually(async () => (await countSubscriptions()) === 0);
  await sql.query('DELETE FROM app.contacts');
}
