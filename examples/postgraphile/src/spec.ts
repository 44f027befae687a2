// Turns a client's request into a subscription's spec.

import type { Order, Spec } from 'libpgrt';

import { clientError } from './errors.ts';
import { type Argument, QueryBuilder } from './query-builder.ts';
import type { Selection } from './selection.ts';
import type { FieldKind, Table } from './table.ts';

export type PgSettings =
  Record<string, string | number | boolean | null | undefined> | null | undefined;

const OPS = { created: ['insert'], updated: ['update'], deleted: ['delete', 'truncate'] } as const;

/** Leaves out Postgres's own settings, such as `statement_timeout`, whose names have no dot. */
export function identityOf(pgSettings: PgSettings): Pick<Spec, 'role' | 'settings'> {
  let role: string | undefined;
  let user: string | undefined;
  const settings: Record<string, string> = {};
  for (const [name, value] of Object.entries(pgSettings ?? {})) {
    if (value === null || value === undefined) continue;
    if (name.includes('.')) settings[name] = String(value);
    else if (name.toLowerCase() === 'role') role = String(value);
    else if (name.toLowerCase() === 'session_authorization') user = String(value);
  }
  if (role === undefined || role === 'none') role = user;
  // A query would fail on this, whereas the library would read it as the login role.
  if (role === '') throw clientError('permission_denied', 'The role in pgSettings is empty.');
  return role === undefined ? { settings } : { role, settings };
}

export function deliveryOf(
  table: Table,
  kind: FieldKind,
  { columns, patched }: Selection,
): Pick<Spec, 'table' | 'ops' | 'fields' | 'columns'> {
  // No list would mean every column.
  const delivered = [...(columns.size > 0 ? columns : table.keyColumns)];
  return {
    table: table.sqlName,
    ops: kind === 'live' ? undefined : OPS[kind],
    fields: patched.size > 0 ? [...patched] : undefined,
    columns: delivered.length > 0 ? delivered : undefined,
  };
}

/** `orderings` are the arguments in the connection's order. A condition's plugin may sort too. */
export function windowOf(
  table: Table,
  orderings: Argument[],
  first: number | null | undefined,
): Pick<Spec, 'order_by' | 'limit' | 'marks'> {
  if ((first ?? 1) < 1) throw clientError('invalid_argument', '"first" must be 1 or more.');
  const builder = new QueryBuilder(table, table.bareName);
  for (const apply of orderings) apply(builder);
  const orders = new Map<string, Order[string]>();
  for (const order of builder.orders) {
    if (typeof order === 'function' || order.attribute === undefined || order.callback) {
      throw clientError('invalid_argument', 'A live list can be ordered only by stored columns.');
    }
    const nulls = order.nulls ? `_nulls_${order.nulls}` : '';
    if (orders.has(order.attribute)) continue;
    orders.set(order.attribute, `${order.direction}${nulls}`.toLowerCase() as Order[string]);
  }
  if (orders.size === 0) for (const column of table.keyColumns) orders.set(column, 'asc');
  return {
    order_by: [...orders].map(([column, direction]) => ({ [column]: direction })),
    limit: first ?? undefined,
    marks: true,
  };
}
