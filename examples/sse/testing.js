import { fileURLToPath } from "node:url";

const PAGE = fileURLToPath(new URL("page", import.meta.url));

/** Starts pgrt-sse on a free port. The process gains `url` and `port`. */
export async function startServer(shop, ...flags) {
  const server = shop.start("--table=shop.orders", `--page=${PAGE}`, "--port=0", ...flags);
  [, server.url, server.port] = await server.prints(/Listening on (http:\/\/127\.0\.0\.1:(\d+))\//);
  return server;
}
