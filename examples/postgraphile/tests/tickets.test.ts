// Conditions and live lists, with the connection as their oracle.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';

import { connect, eventually, type Operation, sql, type Value } from './support.ts';

const ADA = { role: 'graphql_member', 'app.login': 'ada', 'app.org_id': 'acme' };
const INSERT = `INSERT INTO app.tickets VALUES (1, 1, NULL, 'Ann', 3, '{bug}'),
  (2, 1, 1, 'Anna''s $1', 1, '{ui}'), (3, 2, 2, 'Bo', 3, '{bug,ui}'), (4, 2, NULL, NULL, NULL, NULL)`;
const CONDITIONS = [
  '{ named: { eq: "Ann" } }',
  '{ named: { icontains: "\'S $1" }, votes: 1 }',
  '{ named: { eqIn: ["Bo", "Ann"] }, title: "Bo" }',
  '{ either: { eq: "Bo", icontains: "anna" } }',
  '{ label: "ui", squad: 2 }',
  '{ label: null }',
  '{ title: null }',
  '{ score: 6 }',
  '{ teamName: "red" }',
  '{ relatedName: "blue" }',
  '{ childTitle: "Bo" }',
];

type Client = ReturnType<typeof connect>;

async function empty(): Promise<void> {
  await sql.query(`DELETE FROM app.tickets; DELETE FROM app.teams; DELETE FROM app.memberships;
    INSERT INTO app.teams VALUES (1, 'red'), (2, 'blue');
    INSERT INTO app.memberships VALUES (1, 'ada')`);
}

async function queried(client: Client, args: string): Promise<unknown> {
  return (await client.run(`{ allTickets(${args}) { nodes { rowId title } } }`).event()).nodes;
}

/** Keeps a list by its changes, and checks that against `nodes`. */
class List {
  readonly #client: Client;
  readonly #args: string;
  readonly #operation: Operation;
  #rows: Value[] | undefined;

  constructor(client: Client, args: string) {
    this.#client = client;
    this.#args = args;
    this.#operation = client.run(`subscription { ticketsLive(${args}) {
      reset nodes { rowId title } changes { from to node { rowId title } } } }`);
  }

  /** Fails unless the list comes to equal the connection. Returns its ids. */
  async settled(): Promise<unknown[]> {
    const expected = await queried(this.#client, this.#args);
    while (!this.#rows || !isDeepStrictEqual(this.#rows, expected)) {
      const { reset, nodes, changes } = await this.#operation.event();
      const rows = (this.#rows = reset ? [] : (this.#rows ?? assert.fail('no first reset')));
      for (const { from, to, node } of changes as { from: number; to: number; node: Value }[]) {
        if (Number.isInteger(from)) rows.splice(from, 1);
        if (Number.isInteger(to)) rows.splice(to, 0, node);
      }
      assert.deepEqual(rows, nodes);
    }
    return this.#rows.map((row) => row.rowId);
  }
}

test('every condition of the connection selects the same rows in subscriptions', async (t) => {
  await empty();
  const client = connect(t);
  const lists = CONDITIONS.map((condition) => new List(client, `condition: ${condition}`));
  const feeds = await Promise.all(
    CONDITIONS.map((condition) =>
      client.subscribe(
        `subscription { ticketsCreated(condition: ${condition}) { ready items { rowId title } } }`,
      ),
    ),
  );
  for (const list of lists) assert.deepEqual(await list.settled(), []);
  await sql.query(INSERT);
  for (const [index, condition] of CONDITIONS.entries()) {
    const nodes = (await queried(client, `condition: ${condition}`)) as Value[];
    assert.ok(nodes.length > 0 && nodes.length < 4, condition);
    assert.deepEqual(await feeds[index]?.items(nodes.length), nodes, condition);
  }
  await sql.query(`UPDATE app.teams SET name = CASE id WHEN 1 THEN 'blue' ELSE 'red' END;
    UPDATE app.tickets SET parent_id = 1 WHERE id = 3; UPDATE app.tickets SET votes = 3`);
  for (const list of lists) await list.settled();
});

test('a live list follows its order, its limit and a membership', async (t) => {
  await empty();
  await sql.query(INSERT);
  const list = new List(connect(t, ADA), 'orderBy: [VOTES_DESC, PRIMARY_KEY_DESC], first: 3');
  const after = async (statements: string): Promise<unknown[]> => {
    await sql.query(statements);
    return list.settled();
  };
  assert.deepEqual(await list.settled(), [1, 2]);
  assert.deepEqual(await after("INSERT INTO app.memberships VALUES (2, 'ada')"), [4, 3, 1]);
  assert.deepEqual(
    await after("UPDATE app.tickets SET votes = 9, title = '' WHERE id = 1"),
    [4, 1, 3],
  );
  assert.deepEqual(await after('DELETE FROM app.tickets WHERE id = 4'), [1, 3, 2]);
  assert.deepEqual(await after('DELETE FROM app.memberships WHERE team_id = 1'), [3]);
  await sql.query('ALTER TABLE app.tickets ALTER parent_id TYPE bigint');
  assert.deepEqual(await after('UPDATE app.tickets SET team_id = 2'), [1, 3, 2]);
  assert.deepEqual(await after('TRUNCATE app.memberships'), []);
});

test('a live list takes variables, and names a bad argument', async (t) => {
  await empty();
  await sql.query(INSERT);
  const client = connect(t);
  const query = `subscription ($where: TicketCondition, $order: [TicketOrderBy!], $first: Int) {
    ticketsLive(condition: $where, orderBy: $order, first: $first) { nodes { rowId } } }`;
  const variables = { where: { label: 'ui' }, order: ['TITLE_DESC'], first: 1 };
  assert.deepEqual(await client.run(query, variables).event(), { nodes: [{ rowId: 3 }] });
  assert.equal(((await client.run(query).event()).nodes as Value[]).length, 4);
  for (const [bad, message] of [
    [{ first: 0 }, /"first"/],
    [{ order: ['SCORE_ASC'] }, /stored columns/],
  ] as const) {
    const error = await client.run(query, bad).error();
    assert.equal(error.code, 'INVALID_ARGUMENT');
    assert.match(error.message, message);
  }
});

test('a policy may go by rowId or a @name, and its remedy is only logged', async (t) => {
  const log = t.mock.method(console, 'warn', () => undefined);
  const client = connect(t, ADA);
  const created = (condition: string): string =>
    `subscription { ticketsCreated(condition: ${condition}) { ready } }`;
  await client.subscribe(created('{ rowId: 1 }'));
  await client.subscribe(created('{ squad: 1, label: "ui" }'));
  for (const condition of ['{ rowId: 2, votes: 1 }', '{ squad: 2 }']) {
    const error = await client.run(created(condition)).error();
    assert.equal(error.code, 'PERMISSION_DENIED');
    assert.match(error.message, /policy for table "subscriptions"$/);
  }
  await eventually(() =>
    log.mock.calls.some((call) => /CREATE POLICY/.test(String(call.arguments))),
  );
});
