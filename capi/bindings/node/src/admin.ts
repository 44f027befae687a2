// Calls that need no device. Each connects for as long as it runs.

import { callAsync, callAsyncFor, takeText } from './calls.ts';
import { type JsonObject, parseJson } from './json.ts';
import { native } from './native.ts';
import { type DeviceOptions, withOptions } from './options.ts';

export interface Status extends JsonObject {
  healthy: boolean;
  problems: string[];
  devices: JsonObject[];
  tables: JsonObject[];
  shared_subscriptions: JsonObject[];
  unserved_subscriptions: JsonObject[];
}

/** The loaded library's release. */
export function version(): string {
  return native().version();
}

/** What `install` runs, for migration tools. */
export function installScript(): string {
  return native().installScript();
}

/** Installs or upgrades the schema, and returns warnings. */
export async function install(options: DeviceOptions = {}): Promise<string[]> {
  const text = await withOptions('device', options, (set) => callAsyncFor(native().install, set));
  return parseJson(takeText(text)) as string[];
}

export function uninstall(options: DeviceOptions = {}): Promise<void> {
  return withOptions('device', options, (set) => callAsync(native().uninstall, set));
}

/** Rotates the log and removes dead devices. */
export function maintain(options: DeviceOptions = {}): Promise<void> {
  return withOptions('device', options, (set) => callAsync(native().maintain, set));
}

export async function status(options: DeviceOptions = {}): Promise<Status> {
  const text = await withOptions('device', options, (set) => callAsyncFor(native().status, set));
  return parseJson(takeText(text)) as Status;
}

/** The figures of `status`, in Prometheus's text format. */
export async function statusPrometheus(options: DeviceOptions = {}): Promise<string> {
  const read = native().statusPrometheus;
  return takeText(await withOptions('device', options, (set) => callAsyncFor(read, set)));
}
