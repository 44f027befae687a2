// An example server, for the empty database that the PG* variables name.

import { readFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';

import { install } from 'libpgrt';
import pg from 'pg';
import { makePgService } from 'postgraphile/adaptors/pg';
import { PostGraphileAmberPreset } from 'postgraphile/presets/amber';

import { PgRealtimePlugin } from '../src/index.ts';
import { serve } from './serve.ts';

const { values: flags } = parseArgs({ options: { port: { type: 'string', default: '5678' } } });

const pool = new pg.Pool();
pool.on('error', (error) => console.error(`Lost a database connection: ${error.message}`));
await pool.query('DO $$BEGIN CREATE ROLE app_user; EXCEPTION WHEN duplicate_object THEN END$$');
await install({ subscribable_roles: ['app_user'] });
await pool.query(await readFile(new URL('schema.sql', import.meta.url), 'utf8'));

const server = await serve(
  {
    extends: [PostGraphileAmberPreset],
    plugins: [PgRealtimePlugin],
    pgServices: [makePgService({ pool, schemas: ['app'], pubsub: false })],
    pgRealtime: { subscribableRoles: ['app_user'] },
    grafast: {
      // Everyone is a user of acme here. A real server looks up the request's session instead.
      context: () => ({ pgSettings: { role: 'app_user', 'app.org_id': 'acme' } }),
    },
  },
  Number(flags.port),
);

console.log(`Listening on http://${server.address}/

Open it in two tabs, and run one of these in each:
  subscription { contactsCreated(condition: { orgId: "acme" }) { eventId items { rowId name } } }
  mutation { createContact(input: { contact: { name: "Ada" } }) { contact { rowId } } }`);

let stopping: Promise<void> | undefined;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    stopping ??= server.close().then(() => pool.end());
  });
}
