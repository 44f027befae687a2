import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connect, reset, sql } from './support.ts';

const MEMBER = {
  role: 'graphql_member',
  'app.org_id': 'acme',
  'app.min_age': 18,
  statement_timeout: 5000,
};
const ACME = '(condition: { orgId: "acme" })';

test('pgSettings decide which rows each client sees, deletes and leaves included', async (t) => {
  await reset();
  const adults = connect(t, MEMBER);
  const query = `subscription { contactsCreated${ACME} { ready items { name } } }`;
  const created = await adults.subscribe(query);
  const updated = await adults.subscribe(
    `subscription { contactsUpdated${ACME} { ready items { patch { age } } left { rowId } } }`,
  );
  const deleted = await adults.subscribe(
    `subscription { contactsDeleted${ACME} { ready items { rowId } } }`,
  );
  const everyone = await connect(t, { ...MEMBER, 'app.min_age': 0 }).subscribe(query);
  await sql.query(`INSERT INTO app.contacts (id, org_id, name, age)
      VALUES (1, 'acme', 'Kid', 9), (2, 'acme', 'Ada', 30), (3, 'acme', 'Bo', 40);
    UPDATE app.contacts SET age = 10 WHERE id < 3; DELETE FROM app.contacts`);

  assert.deepEqual(await created.items(2), [{ name: 'Ada' }, { name: 'Bo' }]);
  assert.deepEqual(await everyone.items(3), [{ name: 'Kid' }, { name: 'Ada' }, { name: 'Bo' }]);
  assert.deepEqual(await updated.event(), { ready: false, items: [], left: [{ rowId: '2' }] });
  assert.deepEqual(await deleted.items(1), [{ rowId: '3' }]);
});

test('a refused subscription names the cause, and the socket carries on', async (t) => {
  t.mock.method(console, 'warn', () => undefined);
  const client = connect(t, MEMBER);
  const cases: [string, string, RegExp][] = [
    ['(condition: { orgId: "other" }) { ready }', 'PERMISSION_DENIED', /polic/],
    ['{ ready }', 'PERMISSION_DENIED', /polic/],
    [`${ACME} { items { salary } }`, 'PERMISSION_DENIED', /salary/],
    ['(condition: { orgId: "acme", salary: 1 }) { ready }', 'PERMISSION_DENIED', /salary/],
    ['(condition: { orgId: "acme", rowId: "seven" }) { ready }', 'INVALID_ARGUMENT', /seven/],
  ];
  for (const [request, code, message] of cases) {
    const operation = client.run(`subscription { contactsCreated ${request} }`);
    const error = await operation.error();
    assert.match(error.message, message);
    assert.equal(error.code, code, error.message);
    assert.equal(await operation.result(), undefined);
  }
  await client.subscribe(`subscription { contactsCreated${ACME} { ready } }`);
});

test('a client has no argument for SQL or a role', async (t) => {
  const client = connect(t, MEMBER);
  for (const argument of ['role: "postgres"', 'conditionsSql: "true"', 'condition: { _or: [] }']) {
    await assert.rejects(
      client.run(`subscription { contactsCreated(${argument}) { ready } }`).result(),
      (errors) => /Unknown argument|is not defined/.test(JSON.stringify(errors)),
    );
  }
});

test('session_authorization limits a subscription as it does a query', async (t) => {
  const { role, ...settings } = MEMBER;
  const client = connect(t, { ...settings, session_authorization: role });
  const operation = client.run(
    `subscription { contactsCreated${ACME} { ready items { salary } } }`,
  );
  assert.equal((await operation.error()).code, 'PERMISSION_DENIED');
});

test('an empty or unknown role is refused, not read as the login role', async (t) => {
  for (const role of ['', 'nobody_at_all']) {
    const operation = connect(t, { role }).run('subscription { contactsCreated { ready } }');
    assert.match((await operation.error()).message, /role/);
  }
});
