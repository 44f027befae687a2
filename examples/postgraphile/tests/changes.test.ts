import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connect, countSubscriptions, eventually, reset, sql, type Value } from './support.ts';

test('queries that select only eventId and items get rows, patches and keys', async (t) => {
  await reset();
  const client = connect(t);
  const subscribe = (field: string, items: string) =>
    client.run(
      `subscription { ${field}(condition: { orgId: "acme" }) { eventId items { ${items} } } }`,
    );
  const created = subscribe('contactsCreated', '... on PureContact { id rowId name }');
  const updated = subscribe(
    'contactsUpdated',
    '... on ContactUpdate { key { id rowId } patch { ... on PartialPureContact { id rowId name } } }',
  );
  const deleted = subscribe('contactsDeleted', '... on ContactKey { id rowId }');
  await eventually(async () => (await countSubscriptions()) === 3);

  const rowId = '9007199254740993';
  await sql.query(`INSERT INTO app.contacts VALUES (1, 'other', 'Eve'), (${rowId}, 'acme', 'Ada')`);
  const { id } = await client.run(`{ contactByRowId(rowId: "${rowId}") { id } }`).event();
  await sql.query(`UPDATE app.contacts SET name = 'Bo'; DELETE FROM app.contacts`);

  const events = [await created.event(), await updated.event(), await deleted.event()];
  assert.deepEqual(
    events.map(({ items }) => items),
    [
      [{ id, rowId, name: 'Ada' }],
      [{ key: { id, rowId }, patch: { id, rowId: null, name: 'Bo' } }],
      [{ id, rowId }],
    ],
  );
  assert.equal(new Set(events.map(({ eventId }) => eventId)).size, 3);
});

test('only the selected patch columns cause updates, through fragments and directives', async (t) => {
  await reset();
  await sql.query(`INSERT INTO app.contacts VALUES (1, 'acme', 'Ada', '555', 30)`);
  const client = connect(t);
  const query = `subscription ($age: Boolean!) {
      contactsUpdated { ready items { changed key { rowId } patch { ...phone age @include(if: $age) } } } }
    fragment phone on PartialPureContact { phone: phoneNumber }`;
  const phones = await client.subscribe(query, { age: false });
  const both = await client.subscribe(query, { age: true });
  const any = await client.subscribe(
    'subscription { contactsUpdated { ready items { key { rowId } } } }',
  );
  await sql.query(`UPDATE app.contacts SET name = 'Bo'; UPDATE app.contacts SET age = 31;
    UPDATE app.contacts SET phone_number = NULL, id = 2`);

  const key = { rowId: '1' };
  assert.deepEqual(await phones.items(1), [
    { changed: ['phoneNumber'], key, patch: { phone: null } },
  ]);
  assert.deepEqual(
    (await both.items(2)).map(({ changed }) => changed),
    [['age'], ['phoneNumber']],
  );
  assert.deepEqual(await any.items(3), [{ key }, { key }, { key }]);
});

test('a condition matches the rows that it matches in a query', async (t) => {
  await reset();
  const client = connect(t);
  const conditions = [
    null,
    {},
    { age: 30 },
    { active: false },
    { name: null },
    { name: `O'Neil "\\`, age: 30 },
    { rowId: '9007199254740993' },
  ];
  const query = `subscription ($c: ContactCondition) { contactsCreated(condition: $c) { ready items { rowId } } }`;
  const operations = await Promise.all(conditions.map((c) => client.subscribe(query, { c })));
  await sql.query(
    `INSERT INTO app.contacts (id, org_id, name, age, active) VALUES (1, 'a', $1, 31, true),
       (2, 'a', $1, 30, NULL), (9007199254740992, 'a', NULL, 30, true), (9007199254740993, 'a', '', 5, false)`,
    [`O'Neil "\\`],
  );
  for (const [index, operation] of operations.entries()) {
    const { nodes } = await client
      .run('query ($c: ContactCondition) { allContacts(condition: $c) { nodes { rowId } } }', {
        c: conditions[index],
      })
      .event();
    assert.deepEqual((await operation.event()).items, nodes);
  }
});

test('rows that enter and leave arrive in order, and leaves only if selected', async (t) => {
  await reset();
  await sql.query(`INSERT INTO app.contacts VALUES (1, 'other', 'Ada')`);
  const client = connect(t);
  const subscribe = (more: string) =>
    client.subscribe(`subscription { contactsUpdated(condition: { orgId: "acme" }) {
      ready items { entered patch { name } } ${more} } }`);
  const told = await subscribe('left { rowId }');
  const untold = await subscribe('');
  await sql.query(`UPDATE app.contacts SET org_id = 'acme'; UPDATE app.contacts SET org_id = 'other';
    UPDATE app.contacts SET org_id = 'acme'`);

  const entered = { entered: true, patch: { name: 'Ada' } };
  assert.deepEqual(await told.event(), { ready: false, items: [entered], left: [] });
  assert.deepEqual(await told.event(), { ready: false, items: [], left: [{ rowId: '1' }] });
  assert.deepEqual(await told.event(), { ready: false, items: [entered], left: [] });
  assert.deepEqual((await untold.event()).items, [entered, entered]);
});

test('a gap is a field if selected and otherwise an error, and delivery goes on', async (t) => {
  await reset();
  const client = connect(t);
  const told = await client.subscribe(
    'subscription { contactsDeleted { ready gap items { rowId } } }',
  );
  const untold = await client.subscribe(
    'subscription { contactsDeleted { ready items { rowId } } }',
  );
  await sql.query(
    `TRUNCATE app.contacts; INSERT INTO app.contacts VALUES (1, 'a'); DELETE FROM app.contacts`,
  );
  assert.equal((await told.event()).gap, 'TRUNCATED');
  assert.equal((await untold.error()).code, 'GAP');
  assert.deepEqual(await told.items(1), [{ rowId: '1' }]);
  assert.deepEqual(await untold.items(1), [{ rowId: '1' }]);
});

test('a retyped column gives a gap, and a dropped table ends the subscription alone', async (t) => {
  const client = connect(t);
  const pings = await client.subscribe(
    'subscription { pingsCreated { ready gap items { note } } }',
  );
  await sql.query(`INSERT INTO app.pings VALUES ('no key')`);
  assert.deepEqual(await pings.items(1), [{ note: 'no key' }]);
  await sql.query('ALTER TABLE app.pings ALTER note TYPE varchar(20)');
  assert.equal((await pings.event()).gap, 'SCHEMA');
  await sql.query('DROP TABLE app.pings');
  assert.match((await pings.error()).message, /pings/);
  assert.equal(await pings.result(), undefined);
  await client.subscribe('subscription { contactsCreated { ready } }');
});

test('quoted names, renamed columns, composite keys and wrapped plans work as in queries', async (t) => {
  const client = connect(t);
  const created = await client.subscribe(
    'subscription { orderLinesCreated(condition: { number: 7 }) { ready items { id number line note } } }',
  );
  await sql.query(`INSERT INTO app."Order ""Lines""" VALUES (7, 1, 'private')`);
  const { nodes } = await client.run('{ allOrderLines { nodes { id number line note } } }').event();
  const items = await created.items(1);
  assert.deepEqual(items, nodes);
  assert.equal(items[0]?.note, 'masked');
});

test('a behavior from outside the database starts capture, and keeps an existing row filter', async (t) => {
  const client = connect(t);
  const all = await client.subscribe(
    'subscription { taggedNotesCreated { ready items { rowId } } }',
  );
  const some = await client.subscribe(
    'subscription { taggedFilteredNotesCreated { ready items { rowId } } }',
  );
  await sql.query(
    'INSERT INTO app.tagged_notes VALUES (1); INSERT INTO app.tagged_filtered_notes VALUES (1), (2)',
  );
  assert.deepEqual(await all.items(1), [{ rowId: 1 }]);
  assert.deepEqual(await some.items(1), [{ rowId: 2 }]);
});

test('the schema has no hidden column, no plain table and no keyless update', async (t) => {
  const client = connect(t);
  const fieldsOf = async (type: string): Promise<unknown[]> => {
    const { fields } = await client.run(`{ __type(name: "${type}") { fields { name } } }`).event();
    return (fields as Value[]).map(({ name }) => name).sort();
  };
  assert.deepEqual(await fieldsOf('PureContact'), [
    'active',
    'age',
    'id',
    'name',
    'orgId',
    'phoneNumber',
    'rowId',
    'salary',
  ]);
  assert.deepEqual(await fieldsOf('ContactsUpdatedSubscription'), [
    'eventId',
    'gap',
    'items',
    'left',
    'ready',
  ]);
  const root = await fieldsOf('Subscription');
  assert.deepEqual(
    root.filter((name) => /^(ping|plain)/.test(String(name))),
    ['pingsCreated'],
  );
});
