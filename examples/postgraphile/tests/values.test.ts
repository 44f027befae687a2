import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Decimal } from 'libpgrt';

import { connect, sql, type Value } from './support.ts';

const RANGE = '{ start { value inclusive } end { value inclusive } }';
const COLUMNS = `id rowId small exact single twice price flag padded label token mood serial day clock
  zonedClock stamp zonedStamp span { years months days hours minutes seconds } document rawDocument
  bytes host spot { x y } pairs bits counts stamps moods ints ${RANGE} amounts ${RANGE} days ${RANGE}
  period ${RANGE} visit { place at cost } visits { place at cost }`;

test('every column type reads as it does in a query', async (t) => {
  const client = connect(t);
  const created = await client.subscribe(
    `subscription { samplesCreated { ready items { ${COLUMNS} } } }`,
  );
  await sql.query(`INSERT INTO app.samples VALUES
    (1, -5, 12345678901234567890.1234567890, 1.1, 1e-7, -1234.5, true, 'ab', 'é😀"', gen_random_uuid(),
     'so_so', 9223372036854775807, '2026-01-05', '10:00', '01:00:00.5+05:30', '2026-01-05 10:00',
     '2026-01-05 10:00:00.12+02', '1 year 2 mons 3 days 04:05:06.5', '{"a": [1, 2.50, null, "x"]}',
     '{"k": 1, "k": 2}', '\\x00ff', '192.0.2.1', '(1.5,2)', 'a=>1,b=>NULL', '101',
     '{9007199254740993,NULL}', '{2026-01-05 10:00+00}', '{fine}', '[0,5]', '(1.50,)',
     ('a, "b"', '2026-01-05 10:00+00', 1.50), ARRAY[('c', NULL, 2)::app.visit],
     '[2026-01-05,2026-02-01)', '[2026-01-05 10:00:00.5+00,2026-01-06 10:00+00]');
    INSERT INTO app.samples (id, exact, flag, span, document, counts, ints, visits) VALUES
      (2, 1.50, false, '-1 years +3 days -100:05:06', '"text"', '{}', 'empty', '{}'),
      (3, 'NaN', NULL, '0', '0', NULL, '(,)', NULL), (4, 0, NULL, '1 mon', 'false', NULL, NULL, NULL);
    INSERT INTO app.samples (id) VALUES (5)`);
  const { nodes } = await client.run(`{ allSamples { nodes { ${COLUMNS} } } }`).event();
  const items = await created.items(5);
  assert.deepEqual(items, nodes);
  assert.equal(items[0]?.exact, '12345678901234567890.1234567890');

  await t.test('and each that a condition can test matches there', async () => {
    const names =
      `small exact single twice price flag padded label token mood serial day clock stamp
      zonedStamp span host bits`.split(/\s+/);
    const operations = await Promise.all(
      names.map((name) =>
        client.subscribe(
          'subscription ($c: SampleCondition) { samplesDeleted(condition: $c) { ready items { rowId } } }',
          { c: { [name]: (items[0] as Value)[name] } },
        ),
      ),
    );
    await sql.query('DELETE FROM app.samples');
    for (const operation of operations)
      assert.deepEqual(await operation.items(1), [{ rowId: '1' }]);
  });
});

test('big numbers inside json reach the wire unrounded', async (t) => {
  const created = await connect(t).subscribe(
    'subscription { samplesCreated { ready items { document } } }',
  );
  await sql.query(
    `INSERT INTO app.samples (id, document) VALUES (6, '[9007199254740993, 0.10000000000000000001]')`,
  );
  assert.deepEqual(await created.items(1), [
    { document: [9007199254740993n, new Decimal('0.10000000000000000001')] },
  ]);
});

test('json that is too deep to send fails its own field and nothing else', async (t) => {
  const created = await connect(t).subscribe(
    'subscription { samplesCreated { ready items { rowId document } } }',
  );
  await sql.query(`INSERT INTO app.samples (id, document)
    VALUES (7, (repeat('[', 5000) || repeat(']', 5000))::jsonb), (8, '[1]')`);
  const result = await created.result();
  assert.deepEqual(result?.data?.samplesCreated, {
    ready: false,
    items: [
      { rowId: '7', document: null },
      { rowId: '8', document: [1] },
    ],
  });
  assert.match(result.errors?.[0]?.message ?? '', /nested too deeply/);
  await sql.query('INSERT INTO app.samples (id) VALUES (9)');
  assert.deepEqual(await created.items(1), [{ rowId: '9', document: null }]);
});
