import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';

import { postgraphile } from 'postgraphile';
import { grafserv } from 'postgraphile/grafserv/node';

export interface Server {
  /** Such as `127.0.0.1:5678`. */
  address: string;
  close(): Promise<void>;
}

// Thousands of clients reconnect at once after a restart, and Node's default queue holds 511.
const BACKLOG = 4096;

/** Serves the preset over HTTP and WebSocket on loopback. Port 0 picks a free one. */
export async function serve(preset: GraphileConfig.Preset, port: number): Promise<Server> {
  const instance = postgraphile({ ...preset, grafserv: { websockets: true, ...preset.grafserv } });
  const http = createServer();
  const sockets = new Set<Socket>();
  http.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  const close = async (): Promise<void> => {
    http.close();
    await instance.release();
    for (const service of preset.pgServices ?? []) await service.release?.();
    for (const socket of sockets) socket.destroy();
  };

  try {
    await instance.getSchema();
    const graphql = instance.createServ(grafserv);
    await graphql.ready();
    await graphql.addTo(http);
    await once(http.listen({ host: '127.0.0.1', port, backlog: BACKLOG }), 'listening');
  } catch (error) {
    await close();
    throw error;
  }
  return { address: `127.0.0.1:${(http.address() as AddressInfo).port}`, close };
}
