import { PgrtError } from './errors.ts';
import { type Json, type JsonObject, stringifyJson } from './json.ts';

export type ConditionValue = Json | Date | readonly ConditionValue[] | Condition;

/** Such as `{ org_id: 'acme', age: { _gte: 18 }, _or: [{ … }, { … }] }`. */
export interface Condition {
  readonly [columnOrOperator: string]: ConditionValue;
}

/** What to deliver, and for whom. */
export interface Spec {
  /** Spelled as in SQL: `app.contacts`, `"My App"."Order"`. */
  table: string;
  /** Default: all. `enter` and `leave` count as `update`. */
  ops?: readonly ('insert' | 'update' | 'delete' | 'truncate')[];
  condition?: Condition;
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
}

// JSON leaves `undefined` out, which would turn `{ org_id: user.org }` into "every row".
function refuseUndefined(value: unknown, path: string): void {
  if (value === undefined) throw new PgrtError('invalid_argument', `${path} is undefined`);
  if (typeof value !== 'object' || value === null) return;
  for (const [key, member] of Object.entries(value)) refuseUndefined(member, `${path}.${key}`);
}

/** @internal */
export function specJson(spec: Spec): string {
  const json = stringifyJson(spec);
  refuseUndefined(spec.condition ?? null, 'condition');
  return json;
}
