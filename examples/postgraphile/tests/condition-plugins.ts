// Conditions on tickets, made in each of the ways in which plugins make them.

import { type PgCondition, sqlValueWithCodec, TYPES } from 'postgraphile/@dataplan/pg';
import { GraphQLInputObjectType, GraphQLList, GraphQLString } from 'postgraphile/graphql';
import { type SQL, sql } from 'postgraphile/pg-sql2';
import { addPgTableCondition } from 'postgraphile/utils';

type Apply = (condition: PgCondition, value: never) => unknown;

function where(write: (row: SQL, value: string) => SQL): Apply {
  return (condition, value: string) => condition.where(write(condition.alias, value));
}

function onTickets(name: string, apply: Apply, type: object = GraphQLString) {
  return addPgTableCondition({ schemaName: 'app', tableName: 'tickets' }, name, () => ({
    type: type as typeof GraphQLString,
    apply: apply as never,
  }));
}

const operator = (apply: Apply, type: object = GraphQLString) => ({
  type: type as typeof GraphQLString,
  extensions: { grafast: { apply: apply as never } },
});

const TitleOperators = new GraphQLInputObjectType({
  name: 'TitleOperators',
  fields: {
    eq: operator(where((row, value) => sql`${row}."title" = ${sql.value(value)}`)),
    icontains: operator(where((row, value) => sql`${row}.title ilike ${sql.value(`%${value}%`)}`)),
    eqIn: operator(
      where((row, value) => sql`${row}.title = any(${sql.value(value)})`),
      new GraphQLList(GraphQLString),
    ),
  },
});

export const conditionPlugins = [
  onTickets('named', (condition) => condition, TitleOperators),
  onTickets('either', (condition) => condition.orPlan(), TitleOperators),
  onTickets(
    'label',
    where(
      (row, value) =>
        sql`coalesce(${sqlValueWithCodec(value, TYPES.text)}, 'bug') = any(${row}.labels)`,
    ),
  ),
  onTickets('teamName', (condition, value: string) => {
    const team = condition.existsPlan({ tableExpression: sql`app.teams` });
    team.where(sql`${team.alias}.id = ${condition.alias}.team_id`);
    team.where(sql`${team.alias}.name = ${sql.value(value)}`);
  }),
  onTickets('relatedName', (condition, value: string) => {
    const query = condition.dangerouslyGetParent() as unknown as {
      singleRelation(name: string): SQL;
    };
    condition.where(sql`${query.singleRelation('teamsByMyTeamId')}.name = ${sql.value(value)}`);
  }),
  // Within this subquery, the table's own name means another row.
  onTickets(
    'childTitle',
    where(
      (row, value) =>
        sql`exists (select from app.tickets where parent_id = ${row}.id and title = ${sql.value(value)})`,
    ),
  ),
];
