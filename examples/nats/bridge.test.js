// The bridge as the official JavaScript client sees it, through a real nats-server.
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { eventually, replay, shopTest } from "../common/harness.js";

const ORDERS = { name: "orders", table: "shop.orders" };

class Broker {
  #shop;
  #folder;
  #port = "-1";

  static async start(shop) {
    const broker = new Broker();
    broker.#shop = shop;
    broker.#folder = await mkdtemp(join(tmpdir(), "pgrt-nats-"));
    shop.defer(() => rm(broker.#folder, { recursive: true }));
    await broker.restart();
    return broker;
  }

  /** Starts the server on the port and with the files that it had before. */
  async restart() {
    const flags = ["--addr", "127.0.0.1", "--port", this.#port, "--store_dir", this.#folder];
    this.server = this.#shop.spawn("nats-server", "--jetstream", ...flags);
    [, this.#port] = await this.server.prints(/client connections on [\d.]+:(\d+)[^]*is ready/);
    this.url = `nats://127.0.0.1:${this.#port}`;
    const connection = await connect({ servers: this.url, reconnect: false });
    this.#shop.defer(() => connection.close());
    this.connection = connection;
    this.manager = await jetstreamManager(connection);
  }

  /** Waits until the stream holds exactly `count` messages, and returns them. */
  async holds(count, stream = "PGRT") {
    await eventually(async () => {
      assert.equal((await this.manager.streams.info(stream)).state.messages, count);
    });
    const consumer = await this.manager.jetstream().consumers.get(stream);
    const messages = [];
    for await (const message of await consumer.fetch({ max_messages: count })) {
      messages.push({ subject: message.subject, body: message.json() });
    }
    return messages;
  }
}

async function startBridge(shop, broker, specs = [ORDERS], ...flags) {
  const bridge = shop.start(
    `--nats_url=${broker.url}`,
    ...flags,
    ...specs.map((s) => JSON.stringify(s)),
  );
  await bridge.prints(/publishing to stream/);
  return bridge;
}

const bodies = (messages) => messages.map((message) => message.body);

shopTest("each subscription's subjects add up to its rows", async (shop) => {
  const broker = await Broker.start(shop);
  await shop.insert(5);
  const bridge = await startBridge(shop, broker, [
    { ...ORDERS, initial: true },
    { ...ORDERS, name: "asia", condition: { region: "Asia" }, ops: ["insert"] },
  ]);
  await shop.sql("INSERT INTO shop.orders (item, region) VALUES ('a', 'Asia'), ('b', 'Europe')");
  await shop.sql(
    "UPDATE shop.orders SET status = 'packed'; DELETE FROM shop.orders WHERE id = 1001",
  );
  const messages = await broker.holds(5 + 2 + 7 + 1 + 1);
  const under = (name) =>
    bodies(messages.filter(({ subject, body }) => subject === `pgrt.${name}.${body.op}`));
  assert.deepEqual(replay(under("orders")), await shop.orders());
  assert.deepEqual(
    under("asia").map(({ row }) => row.item),
    ["a"],
  );
  assert.equal(await bridge.stop(), 0);
});

/** Declares the test for each way of publishing. Its body is also given the bridge's flags. */
function publishingTest(name, body) {
  shopTest(name, (shop) => body(shop, []));
  shopTest(`${name}, with --pipeline`, (shop) => body(shop, ["--pipeline"]));
}

shopTest("mirrors and sources of the stream get everything, wherever they start", async (shop) => {
  const broker = await Broker.start(shop);
  await startBridge(shop, broker);
  await broker.manager.streams.add({ name: "EARLY", mirror: { name: "PGRT" } });
  await shop.insert(20);
  const messages = await broker.holds(20);
  assert.deepEqual(await broker.holds(20, "EARLY"), messages);
  // As a size limit would, this leaves the stream starting in the middle of a batch.
  await broker.manager.streams.purge("PGRT", { keep: 15 });
  await broker.manager.streams.add({ name: "LATE", mirror: { name: "PGRT" } });
  await broker.manager.streams.add({ name: "MERGED", sources: [{ name: "PGRT" }] });
  assert.deepEqual(await broker.holds(15, "LATE"), messages.slice(5));
  assert.deepEqual(await broker.holds(15, "MERGED"), messages.slice(5));
});

publishingTest("a message that another stream takes does not count", async (shop, flags) => {
  const broker = await Broker.start(shop);
  await broker.manager.streams.add({ name: "PGRT", subjects: ["unrelated"] });
  await broker.manager.streams.add({ name: "OTHER", subjects: ["pgrt.>"] });
  const bridge = await startBridge(shop, broker, [ORDERS], ...flags);
  await shop.insert(3);
  await bridge.prints(/stream OTHER takes that subject/);
  await broker.manager.streams.delete("OTHER");
  await broker.manager.streams.update("PGRT", { subjects: ["pgrt.>"] });
  assert.deepEqual(replay(bodies(await broker.holds(3))), await shop.orders());
});

shopTest("deep JSON and vast numbers pass through the bridge and its consumer", async (shop) => {
  const broker = await Broker.start(shop);
  await shop.sql("ALTER TABLE shop.orders ADD doc json");
  await startBridge(shop, broker);
  const script = new URL("consumer.js", import.meta.url).pathname;
  const consumer = shop.spawn("env", `NATS_URL=${broker.url}`, process.execPath, script);
  const doc = "[".repeat(9000) + "1e9999999999999999999" + "]".repeat(9000);
  await shop.sql("INSERT INTO shop.orders (item, doc) VALUES ('deep', $1), ('next', '1')", [doc]);
  await consumer.prints(/deep[^]*next/);
  assert.ok((await broker.manager.streams.getMessage("PGRT", { seq: 1 })).string().includes(doc));
});

publishingTest("kill -9 leaves every change in the stream once, in order", async (shop, flags) => {
  const broker = await Broker.start(shop);
  let bridge = await startBridge(shop, broker, [ORDERS], ...flags);
  // A plain subscriber sees every publication, also those that the stream drops as duplicates.
  let published = 0;
  let fatal = 0;
  broker.connection.subscribe("pgrt.>", {
    callback: () => (published += 1) === fatal && bridge.stop("SIGKILL"),
  });
  await broker.connection.flush();
  for (const more of [1, 150, 400]) {
    fatal = published + more;
    await shop.insert(1000);
    await bridge.exited;
    bridge = await startBridge(shop, broker, [ORDERS], ...flags);
  }
  const rows = (await broker.holds(3000)).map(({ body }) => body.row);
  assert.deepEqual(rows, await shop.orders());
  await eventually(() => assert.ok(published > 3000));
});

publishingTest("replicas store every change once, in each row's order", async (shop, flags) => {
  const broker = await Broker.start(shop);
  const specs = [{ ...ORDERS, shared: true, partitions: 4 }];
  const doomed = await startBridge(shop, broker, specs, "--lease_timeout_ms=1000", ...flags);
  const leaving = await startBridge(shop, broker, specs, ...flags);
  await shop.holdings(2, 2);
  await shop.trade(60);
  await doomed.stop("SIGKILL");
  await startBridge(shop, broker, specs, ...flags);
  await shop.trade(60, 0.25);
  assert.equal(await leaving.stop(), 0);
  await shop.trade(30, 0.75);
  assert.deepEqual(replay(bodies(await broker.holds(150))), await shop.orders());
});

publishingTest("changes wait for a broker that is down or silent", async (shop, flags) => {
  const broker = await Broker.start(shop);
  const first = await startBridge(shop, broker, [ORDERS], "--timeout_ms=1000", ...flags);
  await broker.server.stop();
  await shop.trade(40);
  await first.prints(/will retry/);
  await broker.restart();
  await broker.holds(40);

  broker.server.child.kill("SIGSTOP");
  await shop.insert(10);
  await first.prints(/cannot publish.*Timeout/i);
  // A clean stop stores what was acknowledged, and the broker dies with these ten unread.
  assert.equal(await first.stop(), 0);
  await broker.server.stop("SIGKILL");
  await broker.restart();
  await startBridge(shop, broker);
  assert.deepEqual(replay(bodies(await broker.holds(50))), await shop.orders());
});

publishingTest("no message overtakes one that the broker refused", async (shop, flags) => {
  const broker = await Broker.start(shop);
  const subjects = ["pgrt.orders.insert", "pgrt.orders.delete"];
  await broker.manager.streams.add({ name: "PGRT", subjects });
  const bridge = await startBridge(shop, broker, [ORDERS], ...flags);
  await shop.sql(`
    INSERT INTO shop.orders (item) VALUES ('a');
    UPDATE shop.orders SET status = 'packed';
    DELETE FROM shop.orders`);
  await bridge.prints(/cannot publish to pgrt.orders.update/);
  await broker.manager.streams.update("PGRT", { subjects: ["pgrt.>"] });
  const ops = (await broker.holds(3)).map(({ body }) => body.op);
  assert.deepEqual(ops, ["insert", "update", "delete"]);
});

shopTest("an oversized row and a schema change are published as gaps", async (shop) => {
  const broker = await Broker.start(shop);
  // Marks are not published.
  await startBridge(shop, broker, [{ ...ORDERS, marks: true }]);
  await shop.sql("INSERT INTO shop.orders (item) VALUES (repeat('x', 2000000)), ('small')");
  await shop.sql("UPDATE shop.orders SET status = 'packed' WHERE id = 1001");
  await shop.sql("UPDATE shop.orders SET id = 7 WHERE id = 1001");
  await broker.holds(4);
  await shop.sql("ALTER TABLE shop.orders ALTER total TYPE numeric(12, 1)");
  assert.deepEqual(
    (await broker.holds(5)).map(({ subject, body }) => [subject, body.reason, body.key]),
    [
      ["pgrt.orders.gap", "oversized", { id: 1001 }],
      ["pgrt.orders.insert", undefined, { id: 1002 }],
      ["pgrt.orders.gap", "oversized", { id: 1001 }],
      ["pgrt.orders.gap", "oversized", null],
      ["pgrt.orders.gap", "schema", undefined],
    ],
  );
});

shopTest("bad input, and a subscription that fails, end it with the cause", async (shop) => {
  const broker = await Broker.start(shop);
  const failsWith = async (bridge, cause) => {
    assert.equal(await bridge.exited, 1);
    assert.match(bridge.stderr, cause);
    assert.doesNotMatch(bridge.stderr, /hunter2/);
  };
  const start = (...args) => shop.start(`--nats_url=${broker.url}`, ...args);
  const spec = (changes) => JSON.stringify({ ...ORDERS, ...changes });
  await start("--help").prints(/--nats_url/);
  await failsWith(start(), /at least one SPEC/);
  await failsWith(start("{"), /JSON/);
  await failsWith(start(spec({ name: "a.>" })), /name is part of subjects/);
  await failsWith(start(spec({ table: "shop.absent" })), /orders: .*absent/);
  await failsWith(start(spec({ live: true })), /name is for feeds/);
  await failsWith(start("--prefix=a b", spec()), /--prefix/);
  await failsWith(start("--stream=a.b", spec()), /stream a.b/);

  const bridge = await startBridge(shop, broker);
  await shop.sql("DROP TABLE shop.orders CASCADE");
  await failsWith(bridge, /orders: /);

  await broker.server.stop();
  const url = broker.url.replace("//", "//user:hunter2@");
  await failsWith(shop.start(`--nats_url=${url}`, spec()), /cannot connect to NATS/);
});
