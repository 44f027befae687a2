// The device's options, from a preset and a service.

import type { DeviceOptions } from 'libpgrt';
import type { PoolConfig } from 'pg';
import { withPgClientFromPgService } from 'postgraphile/@dataplan/pg';

export type Service = GraphileConfig.PgServiceConfiguration;

interface AdaptorSettings {
  pool?: { options: PoolConfig };
  poolConfig?: PoolConfig;
  connectionString?: string;
  superuserPool?: { options: PoolConfig };
  superuserPoolConfig?: PoolConfig;
  superuserConnectionString?: string;
}

function poolConfig(service: Service): PoolConfig {
  const settings = service.adaptorSettings as AdaptorSettings | undefined;
  if (settings?.pool) return settings.pool.options;
  return { connectionString: settings?.connectionString, ...settings?.poolConfig };
}

function superuserConfig(service: Service): PoolConfig | undefined {
  const settings = service.adaptorSettings as AdaptorSettings | undefined;
  if (settings?.superuserPool) return settings.superuserPool.options;
  const connectionString = settings?.superuserConnectionString;
  return connectionString ? { ...settings.superuserPoolConfig, connectionString } : undefined;
}

/**
 * The pool's role, if that cannot run a device and there is a superuser's connection that can.
 * Requests without a role of their own must then act as it, as their queries do.
 */
export async function unprivilegedLogin(service: Service): Promise<string | undefined> {
  if (!superuserConfig(service)) return undefined;
  const { rows } = await withPgClientFromPgService(service, null, (client) =>
    client.query<{ login: string }>({
      text: `SELECT current_user AS login WHERE NOT EXISTS (
        SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE nspname = 'postg_realtime' AND relname = 'events'
          AND pg_catalog.has_table_privilege(c.oid, 'SELECT'))`,
    }),
  );
  return rows[0]?.login;
}

function dsnOf(service: Service, asSuperuser: boolean): string {
  const { connectionString, host, port, user, password, database, ssl } =
    (asSuperuser ? superuserConfig(service) : undefined) ?? poolConfig(service);
  if (!ssl && connectionString) return connectionString;
  // Guessing here could connect with weaker checks than the pool makes.
  if (ssl || typeof password === 'function') {
    throw new Error(
      `libpq cannot use the ssl or password settings of the pool of service "${service.name}". ` +
        'Set pgRealtime.connectionString.',
    );
  }
  return Object.entries({ host, port, user, password, dbname: database })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}='${String(value).replace(/['\\]/g, '\\$&')}'`)
    .join(' ');
}

export function deviceOptions(
  service: Service,
  preset: GraphileConfig.Preset,
  asSuperuser = false,
): DeviceOptions {
  const { deviceId, pollIntervalMs, readChunkSize, subscribableRoles, connectionString, ...rest } =
    {
      ...preset.subscriptions,
      ...preset.pgRealtime,
    };
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined) {
    throw new Error(
      `PgRealtimePlugin has no option "${unknown}". It has deviceId, pollIntervalMs, ` +
        'readChunkSize, subscribableRoles and connectionString.',
    );
  }
  const isMain = service.name === 'main' || preset.pgServices?.length === 1;
  const roles = new Set(subscribableRoles);
  const introspectionRole = service.pgSettingsForIntrospection?.role;
  if (introspectionRole && introspectionRole !== 'none') roles.add(introspectionRole);
  return {
    dsn: (isMain ? connectionString : undefined) ?? dsnOf(service, asSuperuser),
    // Two services may share a database, where equal ids would fence each other.
    device_id: isMain || !deviceId ? deviceId : `${deviceId}-${service.name}`,
    poll_interval_ms: pollIntervalMs,
    read_chunk_size: readChunkSize,
    subscribable_roles: [...roles],
    // Its text comes from the server's plugins. A client gives only values.
    allow_where_sql: true,
  };
}
