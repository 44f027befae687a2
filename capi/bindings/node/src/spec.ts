import { PgrtError } from './errors.ts';
import { type Json, type JsonObject, stringifyJson } from './json.ts';

export type ConditionValue = Json | Date | readonly ConditionValue[] | Condition | Relation;

/** Such as `{ org_id: 'acme', age: { _gte: 18 }, _or: [{ … }, { … }] }`. */
export interface Condition {
  readonly [columnOrOperator: string]: ConditionValue;
}

/** The rows of another table that belong to a row. `{ _exists: relation }` is a condition. */
export interface Relation {
  table: string;
  /** Our columns and theirs. Default: the only foreign key between the two tables. */
  on?: Readonly<Record<string, string>>;
  condition?: Condition;
}

/** One column and its direction, such as `{ created_at: 'desc' }`. */
export type Order = Readonly<
  Record<string, `${'asc' | 'desc'}${'' | '_nulls_first' | '_nulls_last'}`>
>;

export interface Include extends Relation {
  /** Only these columns, and the key. */
  columns?: readonly string[];
  order_by?: readonly Order[];
  limit?: number;
  include?: Readonly<Record<string, Include>>;
}

/** A row is such as `{ status: 'todo', count: 3, sum: { points: 8 } }`. */
export interface Aggregate {
  group_by?: readonly string[];
  count?: boolean;
  sum?: readonly string[];
  avg?: readonly string[];
  min?: readonly string[];
  max?: readonly string[];
}

/** What to deliver, and for whom. */
export interface Spec {
  /** Spelled as in SQL: `app.contacts`, `"My App"."Order"`. */
  table: string;
  /** Default: all. `enter` and `leave` count as `update`. */
  ops?: readonly ('insert' | 'update' | 'delete' | 'truncate')[];
  condition?: Condition;
  /** A boolean SQL expression over the table's columns. Needs the device's `allow_where_sql`. */
  where_sql?: string;
  /** The values of `$1` and so on, as Postgres reads them. */
  where_params?: readonly string[];
  /** A boolean SQL expression over `e` and `s.conditions_params`. From trusted code only. */
  conditions_sql?: string;
  conditions_params?: readonly string[];
  /** Deliver an `update` only if one of these columns changed. */
  fields?: readonly string[];
  /** Deliver only these columns, and the key. */
  columns?: readonly string[];
  /** First deliver the rows that match now. */
  initial?: boolean;
  /** A position to resume from. */
  after?: string;
  /** Makes the subscription permanent. */
  name?: string;
  /** The Postgres role whose rights apply. Default: the device's login role. */
  role?: string;
  /** Settings that policies read. Names must contain a dot. */
  settings?: Readonly<Record<string, string>>;
  /** Stored for the application. */
  type?: string;
  additional_data?: JsonObject;
  /** Send a `mark` wherever no transaction is partly delivered. */
  marks?: boolean;
  /** Give each change of a feed its writer's settings, as the table captures them. */
  context?: boolean;
  /** A result, and then its differences. The keys below imply it, and so does `_exists`. */
  live?: boolean;
  /** The key, ascending, breaks ties. */
  order_by?: readonly Order[];
  /** Only the first so many rows. Needs `order_by`. */
  limit?: number;
  aggregate?: Aggregate;
  /** Members to add to each row: an object or null if joined to a unique key, else an array. */
  include?: Readonly<Record<string, Include>>;
  /** The columns that identify a row, for a view or a table with no primary key. */
  key?: readonly string[];
  /** Also run the query this often: for the clock, and for tables that are not subscribable. */
  refresh_ms?: number;
  /** With `name`: it belongs to the database, and each change goes to one of its replicas. */
  shared?: boolean;
  /** Into how many parts a shared one's rows are split by key. Default: 1. */
  partitions?: number;
  /** Another spec under this `name` is replaced, and its position kept. */
  replace?: boolean;
}

function refuse(path: string, what: string): never {
  throw new PgrtError('invalid_argument', `${path} is ${what}`);
}

// JSON leaves out `undefined`, and writes a promise or a map as `{}`. Either would turn a condition
// such as `{ org_id: user.org }` into "every row".
function refuseLossy(value: unknown, path: string): void {
  if (value === undefined) refuse(path, 'undefined');
  if (typeof value === 'function' || typeof value === 'symbol') refuse(path, `a ${typeof value}`);
  if (value instanceof Date && Number.isNaN(value.getTime())) refuse(path, 'an invalid date');
  if (typeof value !== 'object' || value === null) return;
  if ('toJSON' in value && typeof value.toJSON === 'function') return;
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind !== 'Object' && kind !== 'Array') refuse(path, `of type ${kind}, which JSON lacks`);
  for (const [key, member] of Object.entries(value)) refuseLossy(member, `${path}.${key}`);
}

function refuseLossyConditions({ condition, include }: Spec | Include, path: string): void {
  refuseLossy(condition ?? null, `${path}condition`);
  for (const [name, included] of Object.entries(include ?? {})) {
    // The library says what is wrong with one that is no object.
    refuseLossyConditions({ ...included }, `${path}include.${name}.`);
  }
}

/** @internal */
export function specJson(spec: Spec): string {
  const json = stringifyJson(spec);
  refuseLossyConditions(spec, '');
  refuseLossy(spec.settings ?? null, 'settings');
  // A role that is missing by accident must not mean the device's own.
  if ('role' in spec) refuseLossy(spec.role, 'role');
  return json;
}
