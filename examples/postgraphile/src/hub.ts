import {
  Device,
  type DeviceOptions,
  type EventStream,
  PgrtError,
  type Spec,
  status,
} from 'libpgrt';

import type { Feed } from './feed.ts';
import { deviceOptions, type Service, unprivilegedLogin } from './options.ts';

const LOG_INTERVAL_MS = 1000;

interface Connection {
  options: DeviceOptions;
  /** For requests that have none, unless that is the device's own. */
  defaultRole: string | undefined;
  device: Device;
  stream: EventStream<Feed>;
  reading: Promise<void>;
}

function printLogs(device: Device): void {
  for (const { level, message } of device.takeLogs()) {
    if (level !== 'info') console.warn(`PgRealtimePlugin: ${message}`);
  }
}

async function dispatch(stream: EventStream<Feed>): Promise<void> {
  for await (const batch of stream) {
    const feed = batch.subscription.tag;
    try {
      feed.push(batch);
    } catch (error) {
      feed.fail(error);
    }
  }
}

/** Quotes both parts of a name such as `app."Order"`, as `Table.sqlName` does. */
function fullyQuoted(name: string): string {
  return name.replace(/(?:"[^"]*")+|[^."]+/g, (part) =>
    part.startsWith('"') ? part : `"${part}"`,
  );
}

/** The one device and the one stream that serve all clients of a database. */
export class Hub {
  readonly #service: Service;
  readonly #preset: GraphileConfig.Preset;
  readonly #captured = new Map<string, Promise<void>>();
  #connection: Promise<Connection> | undefined;
  #logTimer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(service: Service, preset: GraphileConfig.Preset) {
    this.#service = service;
    this.#preset = preset;
  }

  /** Opens the device once. After a failure, the next call tries again. */
  async start(): Promise<Connection> {
    if (this.#closed) throw new PgrtError('unavailable', 'the service has been released');
    return (this.#connection ??= this.#connect().catch((error: unknown) => {
      this.#connection = undefined;
      throw error;
    }));
  }

  async subscribe(spec: Spec, feed: Feed): Promise<void> {
    const connection = await this.start().catch((cause: unknown) => {
      throw new Error('cannot open the device', { cause });
    });
    await this.#capture(connection, spec.table);
    const role = spec.role ?? connection.defaultRole;
    feed.start(() => connection.stream.subscribeNowait(role ? { ...spec, role } : spec, feed));
  }

  async close(): Promise<void> {
    this.#closed = true;
    const connection = await this.#connection?.catch(() => undefined);
    if (!connection) return;
    clearInterval(this.#logTimer);
    try {
      await connection.device.close();
    } finally {
      await connection.reading;
      await connection.stream.close();
    }
  }

  async #connect(): Promise<Connection> {
    const defaultRole = await unprivilegedLogin(this.#service);
    const options = deviceOptions(this.#service, this.#preset, defaultRole !== undefined);
    const device = await Device.open(options);
    const stream = device.openStream<Feed>();
    this.#logTimer = setInterval(printLogs, LOG_INTERVAL_MS, device).unref();
    // Opening a fenced id again would only fence its new holder in turn.
    const reading = dispatch(stream).catch((error: unknown) => {
      console.error('PgRealtimePlugin: subscriptions have stopped:', error);
    });
    return { options, defaultRole, device, stream, reading };
  }

  /**
   * The device finds commented tables by itself, but the behavior may come from a tags file or a
   * preset. A table that is captured already keeps its row filter and column list.
   */
  #capture({ options, device }: Connection, table: string): Promise<void> {
    let captured = this.#captured.get(table);
    if (!captured) {
      captured = status(options)
        .then(async ({ tables }) => {
          if (tables.some((entry) => fullyQuoted(entry.table as string) === table)) return;
          await device.makeSubscribable(table);
        })
        .catch((error: unknown) => {
          // Subscribing then tells the client whether this mattered.
          console.warn(`PgRealtimePlugin: cannot make ${table} subscribable: ${String(error)}`);
          if ((error as PgrtError).code !== 'permission_denied') this.#captured.delete(table);
        });
      this.#captured.set(table, captured);
    }
    return captured;
  }
}

const hubs = new WeakMap<Service, Hub>();

/** The service's hub, which outlives rebuilt schemas and closes when the service is released. */
export function hubFor(service: Service, preset: GraphileConfig.Preset): Hub {
  const existing = hubs.get(service);
  if (existing) return existing;
  const hub = new Hub(service, preset);
  hubs.set(service, hub);
  const release = service.release?.bind(service);
  service.release = async () => {
    try {
      await hub.close();
    } finally {
      await release?.();
    }
  };
  return hub;
}
