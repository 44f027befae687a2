import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Decimal, parseJson, RawJson, stringifyJson } from '../src/index.ts';
import { expect, setUp, TABLE, takeItems } from './support.ts';

test('a number is a JavaScript number only if that loses nothing', () => {
  const cases = {
    '9007199254740991': 9007199254740991,
    '9007199254740993': 9007199254740993n,
    '-9223372036854775808': -9223372036854775808n,
    '1.50': 1.5,
    '0.30000000000000004': 0.30000000000000004,
    '0.00000000000000000000': 0,
    '1e+300': 1e300,
    '0.10000000000000000001': new Decimal('0.10000000000000000001'),
    '12345678.123456789012': new Decimal('12345678.123456789012'),
    '1e400': new Decimal('1e400'),
    '1e9999999999999999999': new Decimal('1e9999999999999999999'),
    '1e-400': new Decimal('1e-400'),
  };
  for (const [text, value] of Object.entries(cases)) {
    assert.deepEqual(parseJson(`{"n":[${text}]}`), { n: [value] }, text);
  }
});

test('big numbers are written back digit for digit', () => {
  const text = '{"a":9007199254740993,"b":0.10000000000000000001,"__proto__":"9007199254740993"}';
  assert.equal(stringifyJson(parseJson(text)), text);
});

test('NaN and infinities do not become null', () => {
  assert.equal(stringifyJson([NaN, -Infinity]), '["NaN","-Infinity"]');
});

test('only what lies more than 1,000 levels deep is kept as text', () => {
  const nest = (depth: number, core: string) => '['.repeat(depth) + core + ']'.repeat(depth);
  const brackets = JSON.stringify(['\\', `"${nest(2000, '')}`]);
  assert.deepEqual(parseJson(brackets), JSON.parse(brackets));
  const text = nest(1000, '1,{"a":["]}"]},[]');
  assert.deepEqual((parseJson(text) as unknown[]).flat(999), [
    1,
    new RawJson('{"a":["]}"]}'),
    new RawJson('[]'),
  ]);
  assert.equal(stringifyJson(parseJson(text)), text);
});

test('JSON that JavaScript cannot hold spoils no item', async (t) => {
  const { sql, stream } = await setUp(t);
  await sql.query('ALTER TABLE notes ADD doc jsonb, ADD raw json');
  await stream.subscribe({ table: TABLE, columns: ['id', 'doc', 'raw'] });
  await expect(stream, 'ready');
  const arrays = '['.repeat(5000) + '9007199254740993' + ']'.repeat(5000);
  const objects = '{"a":'.repeat(5000) + '1' + '}'.repeat(5000);
  const digits = '7'.repeat(200_000);
  await sql.query(
    "INSERT INTO notes (id, doc, raw) VALUES (1, '[1]', '{}'), (2, $1, $2), (3, '2', $3)",
    [arrays, objects, digits],
  );
  const [plain, deep, huge] = (await takeItems(stream, 3)).map((item) => item.row);
  assert.deepEqual(plain, { id: 1, doc: [1], raw: {} });
  assert.equal(stringifyJson(deep), `{"id":2,"doc":${arrays},"raw":${objects}}`);
  assert.match(JSON.stringify(deep), /9007199254740993/);
  assert.deepEqual(huge, { id: 3, doc: 2, raw: new Decimal(digits) });
});

test('a Decimal holds nothing but a number, and RawJson one value', () => {
  assert.throws(() => new RawJson('[],"role":"admin"'), SyntaxError);
  assert.throws(() => new Decimal('1,"role":"admin"'), /is not a JSON number/);
});
