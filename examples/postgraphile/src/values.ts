// Turns a column's `to_json` value into what PostGraphile would have read in a query.

import { Decimal, exactNumber, type Json, type JsonObject, RawJson } from 'libpgrt';
import type { PgCodec } from 'postgraphile/@dataplan/pg';
import { parse as parseRange } from 'postgres-range';

import { clientError } from './errors.ts';

/** Takes JSON in which every number is a `Decimal`. */
type Decoder = (value: Json) => unknown;

const CLOCK = /^(\d{4,}-\d\d-\d\d)?[T ]?(\d\d:\d\d:\d\d)\.?(\d*)([+-]\d\d)?(:\d\d)?/;
const INTERVAL =
  /^(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?(?:(-?)\+?(\d+):(\d+):(\S+))?$/;

function text(value: Json): string {
  return value instanceof Decimal ? value.text : (value as string);
}

/** Six fractional digits, and a zone with minutes. Leaves `infinity` alone. */
function dateOrTime(value: Json): string {
  return text(value).replace(
    CLOCK,
    (_, date: string | undefined, time: string, micros: string, zone?: string, minutes?: string) =>
      `${date ? `${date}T` : ''}${time}.${micros.padEnd(6, '0')}${zone ? zone + (minutes ?? ':00') : ''}`,
  );
}

function timeInUtc(value: Json): string {
  const time = dateOrTime(value);
  const instant = new Date(`1970-01-01T${time.slice(0, 8)}${time.slice(15)}`);
  if (Number.isNaN(instant.getTime())) return time;
  return `${instant.toISOString().slice(11, 19)}${time.slice(8, 15)}+00:00`;
}

function interval(value: Json): unknown {
  const match = INTERVAL.exec(text(value));
  if (!match) return null; // An infinite interval, for which a query gives null too.
  const [, years = 0, months = 0, days = 0, sign = '', ...clock] = match;
  const [hours, minutes, seconds] = clock.map((part) => Number(sign + part) || 0);
  return { years: +years, months: +months, days: +days, hours, minutes, seconds };
}

function money(value: Json): string {
  return text(value).replace(/[^\d.-]/g, '');
}

/** A number that a double cannot hold stays a `Decimal`, which serializes digit for digit. */
function json(value: Json): unknown {
  if (value instanceof RawJson) {
    throw clientError('resource_exhausted', 'This JSON value is nested too deeply to be sent.');
  }
  if (value instanceof Decimal) {
    const number = exactNumber(value.text);
    return typeof number === 'number' ? number : value;
  }
  if (Array.isArray(value)) return value.map(json);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, json(member)]));
}

const DECODERS_BY_TYPE: Record<string, Decoder | undefined> = {
  bool: (value) => value,
  json,
  jsonb: json,
  money,
  interval,
  time: dateOrTime,
  timetz: timeInUtc,
  timestamp: dateOrTime,
  timestamptz: dateOrTime,
};

function rangeDecoder(bound: Decoder): Decoder {
  return (value) => {
    const range = parseRange(text(value));
    const end = (limit: string | null, inclusive: boolean): unknown =>
      limit ? { value: bound(limit), inclusive } : null;
    return {
      start: end(range.lower, range.isLowerBoundClosed()),
      end: end(range.upper, range.isUpperBoundClosed()),
    };
  };
}

function nonNullDecoder(codec: PgCodec): Decoder {
  if (codec.domainOfCodec) return nonNullDecoder(codec.domainOfCodec as PgCodec);
  if (codec.rangeOfCodec) return rangeDecoder(decoderFor(codec.rangeOfCodec as PgCodec));
  if (codec.arrayOfCodec) {
    const element = decoderFor(codec.arrayOfCodec as PgCodec);
    return (value) => (value as Json[]).map(element);
  }
  if (codec.attributes) {
    const members = Object.entries(codec.attributes).map(
      ([name, attribute]) => [name, decoderFor(attribute.codec)] as const,
    );
    return (value) =>
      Object.fromEntries(
        members.map(([name, decode]) => [name, decode((value as JsonObject)[name] ?? null)]),
      );
  }
  return (
    (codec.isEnum ? undefined : DECODERS_BY_TYPE[codec.name]) ??
    // Only a type with a cast to json, such as hstore, is neither text nor a number.
    ((value): unknown =>
      typeof value === 'string' || value instanceof Decimal
        ? codec.fromPg(text(value))
        : json(value))
  );
}

export function decoderFor(codec: PgCodec): (value: Json | undefined) => unknown {
  const decode = nonNullDecoder(codec);
  return (value) => (value === null || value === undefined ? null : decode(value));
}
