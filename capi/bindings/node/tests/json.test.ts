import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Decimal, parseJson, stringifyJson } from '../src/index.ts';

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

test('a Decimal holds nothing but a number', () => {
  assert.throws(() => new Decimal('1,"role":"admin"'), /is not a JSON number/);
});
