// The device's options, from a preset and a service.

import type { DeviceOptions } from 'libpgrt';
import type { PoolConfig } from 'pg';

export type Service = GraphileConfig.PgServiceConfiguration;

function poolConfig(service: Service): PoolConfig {
  const settings = service.adaptorSettings as
    | { pool?: { options: PoolConfig }; poolConfig?: PoolConfig; connectionString?: string }
    | undefined;
  if (settings?.pool) return settings.pool.options;
  return { connectionString: settings?.connectionString, ...settings?.poolConfig };
}

function dsnOf(service: Service): string {
  const { connectionString, host, port, user, password, database, ssl } = poolConfig(service);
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

export function deviceOptions(service: Service, preset: GraphileConfig.Preset): DeviceOptions {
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
  return {
    dsn: (isMain ? connectionString : undefined) ?? dsnOf(service),
    // Two services may share a database, where equal ids would fence each other.
    device_id: isMain || !deviceId ? deviceId : `${deviceId}-${service.name}`,
    poll_interval_ms: pollIntervalMs,
    read_chunk_size: readChunkSize,
    subscribable_roles: subscribableRoles,
  };
}
