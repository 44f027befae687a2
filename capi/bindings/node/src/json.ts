// JSON in which no number is rounded.

import { randomUUID } from 'node:crypto';

import { replaceDeepParts } from './nesting.ts';

// Node 22 has source text access, which TypeScript's library does not declare.
const exactJson = JSON as unknown as {
  rawJSON(text: string): unknown;
  parse(
    text: string,
    revive: (key: string, value: unknown, at: { source: string }) => unknown,
  ): Json;
};

const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
// A double holds every number of up to 15 digits whose exponent has at most two.
const MAY_ROUND = /[\d.]{16}|\d[eE][+-]?\d{3}/;
// The most that a numeric holds. A json value has no limit, but a bigint does, and is slow to make.
const MAX_BIGINT_DIGITS = 131_072;

/** A number kept as its text. `JSON.stringify` writes it as a number, digit for digit. */
export class Decimal {
  readonly text: string;

  constructor(text: string) {
    if (!NUMBER.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a JSON number`);
    this.text = text;
  }

  toString(): string {
    return this.text;
  }

  toJSON(): unknown {
    return exactJson.rawJSON(this.text);
  }
}

/** An array or object that is nested too deeply to work with, kept as its text. */
export class RawJson {
  readonly text: string;

  constructor(text: string) {
    // Throws unless it is exactly one value. Without a reviver, this does not recurse.
    JSON.parse(text);
    this.text = text;
  }
}

/** Strings that stand in for `RawJson` while the built-in functions run. No data can guess one. */
class Placeholders {
  readonly values = new Map<string, RawJson>();

  add(value: RawJson): string {
    const placeholder = randomUUID();
    this.values.set(placeholder, value);
    return placeholder;
  }
}

export type Json =
  null | boolean | string | number | bigint | Decimal | RawJson | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

function significantDigits(text: string): string {
  const digits = text.replace(/[eE].*|[-.]/g, '');
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return digits.slice(0, end).replace(/^0+/, '');
}

/** A `number` if that prints as the same value; else a `bigint` or, with a fraction, a `Decimal`. */
export function exactNumber(text: string): number | bigint | Decimal {
  const number = Number(text);
  if (/^-?\d+$/.test(text)) {
    if (Number.isSafeInteger(number)) return number;
    return text.replace('-', '').length <= MAX_BIGINT_DIGITS ? BigInt(text) : new Decimal(text);
  }
  return significantDigits(String(number)) === significantDigits(text) ? number : new Decimal(text);
}

/**
 * Like `JSON.parse`, but `readNumber` makes each number from its text, and what lies more than
 * 1,000 levels deep becomes `RawJson`.
 */
export function parseJson(text: string, readNumber: (text: string) => Json = exactNumber): Json {
  const deep = new Placeholders();
  const shallow = replaceDeepParts(text, (part) => `"${deep.add(new RawJson(part))}"`);
  const whole = deep.values.size === 0;
  if (whole && readNumber === exactNumber && !MAY_ROUND.test(text)) return JSON.parse(text) as Json;
  return exactJson.parse(shallow, (_key, value, at) => {
    if (typeof value === 'number') return readNumber(at.source);
    return !whole && typeof value === 'string' ? (deep.values.get(value) ?? value) : value;
  });
}

/**
 * Like `JSON.stringify`, but writes a `bigint` and `RawJson`, and spells NaN and infinities as
 * Postgres does.
 */
export function stringifyJson(value: unknown): string {
  const deep = new Placeholders();
  const text = JSON.stringify(value, (_key, member: unknown) => {
    if (member instanceof RawJson) return deep.add(member);
    if (typeof member === 'bigint') return exactJson.rawJSON(String(member));
    return typeof member === 'number' && !Number.isFinite(member) ? String(member) : member;
  });
  if (deep.values.size === 0) return text;
  return text.replace(
    /"([\da-f-]{36})"/g,
    (quoted, id: string) => deep.values.get(id)?.text ?? quoted,
  );
}
