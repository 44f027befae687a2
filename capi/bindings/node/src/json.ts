// JSON in which no number is rounded.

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

export type Json = null | boolean | string | number | bigint | Decimal | Json[] | JsonObject;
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
  if (/^-?\d+$/.test(text)) return Number.isSafeInteger(number) ? number : BigInt(text);
  return significantDigits(String(number)) === significantDigits(text) ? number : new Decimal(text);
}

/** Like `JSON.parse`, but `readNumber` makes each number from its text. */
export function parseJson(text: string, readNumber: (text: string) => Json = exactNumber): Json {
  if (readNumber === exactNumber && !MAY_ROUND.test(text)) return JSON.parse(text) as Json;
  return exactJson.parse(text, (_key, value, at) =>
    typeof value === 'number' ? readNumber(at.source) : value,
  );
}

/** Like `JSON.stringify`, but writes a `bigint`, and spells NaN and infinities as Postgres does. */
export function stringifyJson(value: unknown): string {
  return JSON.stringify(value, (_key, member: unknown) => {
    if (typeof member === 'bigint') return exactJson.rawJSON(String(member));
    return typeof member === 'number' && !Number.isFinite(member) ? String(member) : member;
  });
}
