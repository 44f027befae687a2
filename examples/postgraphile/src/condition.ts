// Turns the SQL of a connection's condition into a spec's. Equalities become `condition`, which is
// indexed and which policies on subscriptions see. The rest becomes `where_sql`.

import { createRequire } from 'node:module';

import type { ConditionValue, Spec } from 'libpgrt';
import type { PgCodec } from 'postgraphile/@dataplan/pg';
import { type SQL, sql } from 'postgraphile/pg-sql2';

import { type Argument, QueryBuilder } from './query-builder.ts';
import { quote, type Table } from './table.ts';

// What a query's values go through. The package has no types for it.
const { prepareValue } = createRequire(import.meta.url)('pg/lib/utils.js') as {
  prepareValue: (value: unknown) => string | Buffer | null;
};

const QUOTED = String.raw`"(?:[^"]|"")*"`;
const EQUALITY = new RegExp(
  String.raw`^[(\s]*${QUOTED}\.(${QUOTED}) (?:is null|= \$1(?:::(.+?))?)[)\s]*$`,
  'i',
);
// Strings and names are matched only to be passed over.
const PARAMETER = new RegExp(String.raw`'(?:[^']|'')*'|${QUOTED}|\$(\d+)`, 'g');
const SPARE_ALIAS = 'pgrt_row';

function parameterText(value: unknown): string | null {
  const prepared = prepareValue(value);
  return Buffer.isBuffer(prepared) ? `\\x${prepared.toString('hex')}` : prepared;
}

/** A condition would take the text of such a value for a JSON string, or compare it in parts. */
function isReadFromText(codec: PgCodec): boolean {
  if (codec.domainOfCodec) return isReadFromText(codec.domainOfCodec as PgCodec);
  return !codec.attributes && codec.name !== 'json' && codec.name !== 'jsonb';
}

function asEquality(table: Table, fragment: SQL): [string, ConditionValue] | undefined {
  const { text, values } = sql.compile(fragment);
  const [, name, cast] = EQUALITY.exec(text) ?? [];
  const column = [...table.columns.values()].find((own) => quote(own) === name);
  const codec = table.codec.attributes[column ?? '']?.codec;
  if (column === undefined || !codec || !isReadFromText(codec)) return undefined;
  if (values.length === 0) return [column, { _is_null: true }];
  const value = parameterText(values[0]);
  const keepsType = cast === undefined || cast === sql.compile(codec.sqlType).text;
  return keepsType && value !== null ? [column, { _eq: value }] : undefined;
}

/** Parameters cannot be null, so those are written into the text. */
function compile(fragments: SQL[]): { text: string; params: string[] } {
  const { text, values } = sql.compile(sql.join(fragments, ' and '));
  const params: string[] = [];
  const placeholders = values.map((value) => {
    const param = parameterText(value);
    return param === null ? 'null' : `$${params.push(param)}`;
  });
  const renumber = (match: string, number?: string): string =>
    placeholders[Number(number) - 1] ?? match;
  return { text: text.replace(PARAMETER, renumber), params };
}

function split(table: Table, condition: Argument, alias: string) {
  const builder = new QueryBuilder(table, alias);
  condition(builder);
  const equalities = new Map<string, ConditionValue>();
  const rest = builder.conditions.filter((fragment) => {
    const equality = asEquality(table, fragment);
    if (!equality || equalities.has(equality[0])) return true;
    equalities.set(...equality);
    return false;
  });
  return { equalities, ...compile(rest) };
}

/** Gives the row another name, for SQL in which a subquery may take the table's own. */
function underSpareAlias(table: Table, text: string): string {
  const row = quote(table.bareName);
  const columns = [...table.columns.values()].filter((column) => text.includes(column));
  const from = new RegExp(String.raw`"${SPARE_ALIAS}"(?!\.)`).test(text)
    ? `pg_catalog.unnest(array[${row}.*::${table.sqlName}])`
    : `(select ${columns.map((column) => `${row}.${quote(column)}`).join(', ')})`;
  return `exists (select from ${from} as ${SPARE_ALIAS} where ${text})`;
}

export function filterOf(
  table: Table,
  argument: Argument,
): Pick<Spec, 'condition' | 'where_sql' | 'where_params'> {
  const { equalities, text, params } = split(table, argument, SPARE_ALIAS);
  const condition = Object.fromEntries(equalities);
  if (text === '') return { condition };
  // Postgres can use the table's indexes only under its own name.
  const namesTable = text.toLowerCase().includes(table.bareName.toLowerCase().replace(/".*/s, ''));
  const where_sql = namesTable
    ? underSpareAlias(table, text)
    : split(table, argument, table.bareName).text;
  return { condition, where_sql, where_params: params };
}
