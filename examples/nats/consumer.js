// Prints a server's only stream, from its start. Reads NATS_URL.
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const manager = await jetstreamManager(await connect({ servers: process.env.NATS_URL }));

// The bridge creates the stream when it first starts.
const firstStream = async () => (await manager.streams.names().next())[0];
while (!(await firstStream())) await setTimeout(100);

const consumer = await manager.jetstream().consumers.get(await firstStream());
for await (const message of await consumer.consume()) {
  const item = message.json();
  // Unlike JSON.stringify, this copes with any depth of nesting.
  const shown = inspect(item.patch ?? item.row ?? item, { breakLength: Infinity });
  console.log(message.seq, message.subject, shown);
}
