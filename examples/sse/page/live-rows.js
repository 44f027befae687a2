const RETRY_MS = 1000;

/**
 * Parses JSON, leaving numbers as their text, so that none is rounded. It quotes them first,
 * because a reviver would overflow the stack on a deeply nested value.
 */
function parseExactly(json) {
  let inString = false;
  const quoted = json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' ? token : `"${token}"`;
  });
  return JSON.parse(quoted);
}

/**
 * Keeps `rows` equal to the rows of a table that match a condition. The table needs a primary key.
 * Calls `onState(state, problem)` with "loading", "live", "reconnecting" or "failed", and
 * `onChange(items)` after applying items.
 */
export class LiveRows {
  /** Rows by the JSON of their key. */
  rows = new Map();
  #url;
  #listeners;
  #source;
  #retry;
  #closed = false;

  constructor({ table, condition, onState, onChange }) {
    const query = { table, condition: JSON.stringify(condition), initial: true };
    this.#url = `events?${new URLSearchParams(query)}`;
    this.#listeners = { onState, onChange };
    this.#load();
  }

  close() {
    this.#closed = true;
    this.#source.close();
    clearTimeout(this.#retry);
  }

  /** A new EventSource has no Last-Event-ID, so it starts with every row. */
  #load() {
    this.#source?.close();
    const source = new EventSource(this.#url);
    this.#source = source;
    source.onmessage = (event) => this.#receive(parseExactly(event.data));
    source.onerror = () => {
      if (source.readyState === EventSource.CLOSED) this.#explainRefusal();
      else this.#listeners.onState("reconnecting");
    };
  }

  #loadLater(problem) {
    this.#source.close();
    if (this.#closed) return;
    this.#listeners.onState(problem ? "failed" : "reconnecting", problem);
    this.#retry = setTimeout(() => this.#load(), RETRY_MS * (1 + Math.random()));
  }

  /** EventSource gives up on any status but 200 and hides the body, so ask again to read it. */
  async #explainRefusal() {
    let problem;
    try {
      const response = await fetch(this.#url);
      if (response.ok) await response.body.cancel();
      else problem = (await response.json()).message;
    } catch {
      // The server is down, or a proxy answered for it. Either way, try again.
    }
    this.#loadLater(problem);
  }

  #receive(batch) {
    switch (batch.kind) {
      case "reset":
        this.rows.clear();
        this.#listeners.onState("loading");
        this.#listeners.onChange([]);
        break;
      case "ready":
        this.#listeners.onState("live");
        break;
      case "events":
        for (const item of batch.items) this.#apply(item);
        this.#listeners.onChange(batch.items);
        break;
      case "gap":
        this.#listeners.onState("loading");
        this.#load();
        break;
      case "error":
        this.#loadLater(batch.message);
        break;
    }
  }

  #apply({ op, key, row }) {
    if (op === "truncate") this.rows.clear();
    if (["update", "delete", "leave"].includes(op)) this.rows.delete(JSON.stringify(key));
    if (["initial", "insert", "update", "enter"].includes(op)) {
      // An update's `key` is the one before the change.
      const newKey = Object.fromEntries(Object.keys(key).map((column) => [column, row[column]]));
      this.rows.set(JSON.stringify(newKey), row);
    }
  }
}
