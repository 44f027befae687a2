import { fileURLToPath } from "node:url";

const FLAGS = [
  "--table=shop.orders",
  `--page=${fileURLToPath(new URL("page", import.meta.url))}`,
  "--port=0",
  // Changes, and changed tables, are noticed sooner.
  "--option=poll_interval_ms=10",
  "--option=heartbeat_interval_ms=100",
];

/** Starts pgrt-sse on a free port. The process gains `url` and `port`. */
export async function startServer(shop, ...flags) {
  const server = shop.start(...FLAGS, ...flags);
  [, server.url, server.port] = await server.prints(/Listening on (http:\/\/127\.0\.0\.1:(\d+))\//);
  return server;
}
