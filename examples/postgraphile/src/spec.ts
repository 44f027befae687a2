// Turns a client's request into a subscription's spec.

import type { Condition, ConditionValue, Spec } from 'libpgrt';
import type { PgCodec } from 'postgraphile/@dataplan/pg';
import { getNullableType, type GraphQLInputObjectType } from 'postgraphile/graphql';

import { clientError } from './errors.ts';
import type { Selection } from './selection.ts';
import type { Change, Table } from './table.ts';

export type ConditionInput = Record<string, unknown> | null | undefined;
export type PgSettings =
  Record<string, string | number | boolean | null | undefined> | null | undefined;

const OPS = { created: ['insert'], updated: ['update'], deleted: ['delete', 'truncate'] } as const;

function conditionValue(value: unknown, codec: PgCodec): ConditionValue {
  if (value === null || typeof value === 'boolean') return value;
  return codec.toPg(value);
}

/** Reads the fields that test a column for equality. Those of other plugins may mean any SQL. */
export function conditionReader(
  build: GraphileBuild.Build,
  table: Table,
  type: GraphQLInputObjectType | undefined,
): (input: ConditionInput) => Condition {
  const equalities = new Map<string, { column: string; codec: PgCodec }>();
  for (const { name, type: fieldType } of Object.values(type?.getFields() ?? {})) {
    const column = table.columns.get(name) ?? '';
    const codec = table.codec.attributes[column]?.codec;
    if (!codec || codec.attributes || codec.hasNaturalEquality === false) continue;
    if (getNullableType(fieldType) === build.getGraphQLTypeByPgCodec(codec, 'input')) {
      equalities.set(name, { column, codec });
    }
  }
  return (input) => {
    const terms: [string, ConditionValue][] = [];
    for (const [name, value] of Object.entries(input ?? {})) {
      if (value === undefined) continue;
      const equality = equalities.get(name);
      if (!equality) {
        throw clientError(
          'invalid_argument',
          `A subscription cannot use the condition "${name}". ` +
            `It can use: ${[...equalities.keys()].join(', ')}.`,
        );
      }
      terms.push([equality.column, conditionValue(value, equality.codec)]);
    }
    return Object.fromEntries(terms);
  };
}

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
  change: Change,
  { columns, patched }: Selection,
): Pick<Spec, 'table' | 'ops' | 'fields' | 'columns'> {
  // No list would mean every column.
  const delivered = [...(columns.size > 0 ? columns : table.keyColumns)];
  return {
    table: table.sqlName,
    ops: OPS[change],
    fields: patched.size > 0 ? [...patched] : undefined,
    columns: delivered.length > 0 ? delivered : undefined,
  };
}
