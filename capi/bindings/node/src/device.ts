import { callAsync, callAsyncFor, callFor, onWorker, takeText } from './calls.ts';
import { Handle } from './handle.ts';
import { parseJson } from './json.ts';
import { native, type Pointer } from './native.ts';
import {
  type CaptureOptions,
  type DeviceOptions,
  newOptions,
  type StreamOptions,
  withOptions,
} from './options.ts';
import { type Spec, specJson } from './spec.ts';
import { EventStream } from './stream.ts';

/** Something that has been keeping changes from some subscriptions. */
export interface Delay {
  cause: string;
  subscriptions: number;
  /** How long the one that has waited longest has. */
  for_ms: number;
}

/** Gauges, and counters that run from the device's opening. */
export interface Statistics {
  connected: boolean;
  lag_ms: number;
  /** The highest of its subscriptions'. Unlike `lag_ms`, it grows while a consumer hangs. */
  oldest_unacknowledged_ms: number;
  subscriptions: number;
  subscriptions_behind: number;
  queued_batches: number;
  queued_items: number;
  queued_bytes: number;
  pages_read: number;
  catch_up_pages_read: number;
  events_read: number;
  batches_delivered: number;
  items_delivered: number;
  condition_queries: number;
  policy_queries: number;
  gaps: number;
  errors: number;
  rejections: number;
  reconnects: number;
  wakeups: number;
  /** What has lasted for five heartbeats, and for a second at least. */
  delays: Delay[];
  /** Distinct live queries, and the distinct rows that they hold. */
  live_queries: number;
  live_rows: number;
  live_bytes: number;
  /** How often one was run whole, asked for a few of its rows, and worked out in process. */
  live_refreshes: number;
  live_lookups: number;
  live_decisions: number;
}

export interface LogRecord {
  time: string;
  level: 'info' | 'warning' | 'error';
  message: string;
}

/** One named reader of the log. Its own threads do the database work. Close it when done. */
export class Device implements AsyncDisposable {
  readonly id: string;
  readonly #handle: Handle;

  private constructor(pointer: Pointer | null) {
    this.id = native().deviceId(pointer);
    this.#handle = new Handle('device', pointer);
  }

  /** Connects, installs the SQL if need be and claims the id, fencing its previous holder. */
  static async open(options: DeviceOptions = {}): Promise<Device> {
    const open = native().deviceOpen;
    return new Device(await withOptions('device', options, (set) => callAsyncFor(open, set)));
  }

  /** `Tag` is the type of the values that you attach to subscriptions. */
  openStream<Tag = void>(options: StreamOptions = {}): EventStream<Tag> {
    const set = newOptions('stream', options);
    try {
      return new EventStream(callFor(native().streamOpen, this.#handle.pointer, set));
    } finally {
      native().optionsFree(set);
    }
  }

  /** Starts capturing a table, or replaces its settings. */
  makeSubscribable(table: string, options: CaptureOptions = {}): Promise<void> {
    return this.#handle.use((device) =>
      withOptions('capture', options, (set) =>
        callAsync(native().deviceMakeSubscribable, device, table, set),
      ),
    );
  }

  /** Stops capturing a table. Its subscriptions get `error`. */
  removeSubscribable(table: string): Promise<void> {
    return this.#handle.use((device) =>
      callAsync(native().deviceRemoveSubscribable, device, table),
    );
  }

  /** This device's permanent subscriptions and the shared ones, as specs to attach with. */
  async listPermanent(): Promise<Spec[]> {
    const text = await this.#handle.use((device) =>
      callAsyncFor(native().deviceListPermanent, device),
    );
    return parseJson(takeText(text)) as unknown as Spec[];
  }

  /** Stores a permanent subscription without attaching to it, by default for this device. */
  createPermanent(spec: Spec, deviceId?: string): Promise<void> {
    return this.#handle.use((device) =>
      callAsync(native().deviceCreatePermanent, device, specJson(spec), deviceId ?? null),
    );
  }

  deletePermanent(name: string): Promise<void> {
    return this.#handle.use((device) => callAsync(native().deviceDeletePermanent, device, name));
  }

  statistics(): Statistics {
    const text = callFor(native().deviceStatistics, this.#handle.pointer);
    return JSON.parse(takeText(text)) as Statistics;
  }

  /** The same in Prometheus's text format, with each attached permanent subscription. */
  toPrometheus(): string {
    return takeText(callFor(native().devicePrometheus, this.#handle.pointer));
  }

  /** The records since the last call, oldest first. */
  takeLogs(): LogRecord[] {
    const text = callFor(native().deviceTakeLogs, this.#handle.pointer);
    return JSON.parse(takeText(text)) as LogRecord[];
  }

  /**
   * Stores acknowledged positions and sends `closed` to every subscription, after which iteration
   * ends. An error means that acknowledged batches may come again.
   */
  close(): Promise<void> {
    return this.#handle.release(async (device) => {
      try {
        await callAsync(native().deviceClose, device);
      } finally {
        await onWorker(native().deviceFree, device);
      }
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
