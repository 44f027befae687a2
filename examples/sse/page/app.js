import { LiveRows } from "./live-rows.js";

const SHOWN_ROWS = 200;
const SHOWN_CHANGES = 8;

const byId = (id) => document.getElementById(id);
const filter = byId("filter");
// A changed row is a new object, so only it gets a new element, and flashes.
const rowElements = new WeakMap();
let live;

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function rowElement(row) {
  if (!rowElements.has(row)) {
    const status = element("span", "badge", row.status);
    status.dataset.value = row.status;
    const cells = [row.id, row.item, row.region, status, row.total];
    rowElements.set(row, element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  }
  return rowElements.get(row);
}

function showRows() {
  const rows = [...live.rows.values()].sort((a, b) => Number(BigInt(b.id) - BigInt(a.id)));
  const wanted = rows.slice(0, SHOWN_ROWS).map(rowElement);
  const body = byId("rows");
  // Moving an element would restart its animation, so those that stay are left alone.
  for (const shown of [...body.children]) if (!wanted.includes(shown)) shown.remove();
  wanted.forEach((row, index) => {
    if (body.children[index] !== row) body.insertBefore(row, body.children[index] ?? null);
  });
  byId("count").textContent = `Showing ${wanted.length} of ${rows.length} matching`;
}

/** An array or object may be too large, or too deep, to print. */
const brief = (value) => (value instanceof Object ? "…" : value);

function showChanges(items) {
  const list = byId("changes");
  for (const { op, row, patch } of items.slice(-SHOWN_CHANGES)) {
    if (op === "initial") continue;
    const badge = element("span", "badge", op);
    badge.dataset.value = op;
    const changed = Object.entries(patch ?? {}).map(
      ([column, value]) => `${column} → ${brief(value)}`,
    );
    const text = row ? `#${row.id} ${changed.join(", ") || row.item}` : "every row";
    list.prepend(element("li", "", badge, element("span", "", text)));
  }
  while (list.children.length > SHOWN_CHANGES) list.lastChild.remove();
}

function showState(state, problem = "") {
  byId("state").textContent = state;
  byId("state").dataset.state = state;
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

function readCondition() {
  const { region, status, total } = Object.fromEntries(new FormData(filter));
  const condition = {};
  if (region) condition.region = region;
  if (status) condition.status = status === "open" ? { _neq: "shipped" } : status;
  if (total) condition.total = { _gte: total };
  return condition;
}

function subscribe() {
  const condition = readCondition();
  byId("condition").textContent = JSON.stringify(condition);
  byId("changes").replaceChildren();
  showState("loading");
  live?.close();
  live = new LiveRows({
    table: "shop.orders",
    condition,
    onState: showState,
    onChange(items) {
      showRows();
      showChanges(items);
    },
  });
  showRows();
}

filter.addEventListener("input", subscribe);
filter.addEventListener("submit", (event) => event.preventDefault());
subscribe();
