// Learns what a connection's `condition` and `orderBy` arguments mean, by letting their plugins
// apply them as they do in a query.

import {
  PgCondition,
  type PgOrderSpec,
  type PgWhereConditionSpec,
  pgWhereConditionSpecListToSQL,
} from 'postgraphile/@dataplan/pg';
import { applyInput, constant, type FieldArgs, type Step } from 'postgraphile/grafast';
import { type SQL, sql } from 'postgraphile/pg-sql2';

import { clientError } from './errors.ts';
import type { Table } from './table.ts';

/** Applies the value that a request gave an argument. */
export type Argument = (builder: QueryBuilder) => void;

/** Stands in for PostGraphile's builder of a SELECT, and notes what it is told. */
export class QueryBuilder {
  readonly mode = 'normal';
  readonly alias: SQL;
  /** They are ANDed. */
  readonly conditions: SQL[] = [];
  /** A function is an order that is written in SQL. */
  readonly orders: (PgOrderSpec | (() => unknown))[] = [];
  readonly #table: Table;
  readonly #meta = new Map<string, unknown>();

  constructor(table: Table, alias: string) {
    this.#table = table;
    this.alias = sql.identifier(alias);
  }

  where(condition: PgWhereConditionSpec<string>): void {
    const fragment = pgWhereConditionSpecListToSQL(this.alias, [condition]);
    if (fragment) this.conditions.push(fragment);
  }

  whereBuilder(): PgCondition {
    return new PgCondition(this);
  }

  orderBy(order: PgOrderSpec | (() => unknown)): void {
    this.orders.push(order);
  }

  setOrderIsUnique(): void {
    // The key breaks ties in any case.
  }

  /** The related row as a subquery, which takes a column's name after it as an alias does. */
  singleRelation(name: string): SQL {
    const relation = this.#table.resource.getRelation(name);
    const remote = sql.identifier(Symbol(name));
    const remoteColumns = relation.remoteAttributes as readonly string[];
    const pairs = (relation.localAttributes as readonly string[]).map((local, index) => {
      const theirs = sql.identifier(String(remoteColumns[index]));
      return sql`${remote}.${theirs} = ${this.alias}.${sql.identifier(local)}`;
    });
    const from = relation.remoteResource.from as SQL;
    return sql`(select ${remote} from ${from} as ${remote} where ${sql.join(pairs, ' and ')})`;
  }

  join(): never {
    throw clientError(
      'invalid_argument',
      'A subscription cannot use an argument whose plugin joins a table. It can use a subquery.',
    );
  }

  setMeta(key: string, value: unknown): void {
    this.#meta.set(key, value);
  }

  getMetaRaw(key: string): unknown {
    return this.#meta.get(key);
  }
}

/** `offered` is whether the field has that argument. */
export function planArgument(
  fieldArgs: FieldArgs,
  name: 'condition' | 'orderBy',
  offered: boolean,
): Step<Argument> {
  if (!offered) return constant(() => undefined);
  const target = name === 'condition' ? conditionTarget : undefined;
  const $value = fieldArgs.getRaw([name]) as Parameters<typeof applyInput>[1];
  return applyInput<QueryBuilder, QueryBuilder | PgCondition>(
    fieldArgs.typeAt(name),
    $value,
    target,
  );
}

function conditionTarget(builder: QueryBuilder): PgCondition {
  return builder.whereBuilder();
}
