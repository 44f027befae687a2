// Finds what lies too deep in JSON text. JSON.stringify, structuredClone and the reviver of
// JSON.parse all recurse, and run out of stack at a depth that Postgres still stores.

export const MAX_DEPTH = 1000;

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] =
  Buffer.from('"\\[]{}');

function closingQuote(text: string, opening: number): number {
  for (let quote = opening; (quote = text.indexOf('"', quote + 1)) >= 0;) {
    let backslashes = 0;
    while (text.charCodeAt(quote - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return text.length;
}

/** Puts `replace(part)` in place of each array or object that `MAX_DEPTH` others enclose. */
export function replaceDeepParts(text: string, replace: (part: string) => string): string {
  if (text.length <= 2 * MAX_DEPTH) return text;
  let replaced = '';
  let copied = 0;
  let start = 0;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = closingQuote(text, at);
    } else if (code === OPEN_ARRAY || code === OPEN_OBJECT) {
      if (depth++ === MAX_DEPTH) start = at;
    } else if ((code === CLOSE_ARRAY || code === CLOSE_OBJECT) && --depth === MAX_DEPTH) {
      replaced += text.slice(copied, start) + replace(text.slice(start, at + 1));
      copied = at + 1;
    }
  }
  return replaced + text.slice(copied);
}
