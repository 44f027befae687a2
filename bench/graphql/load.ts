// A k6 script. Each iteration opens a WebSocket, subscribes to one name, holds the subscription,
// creates a contact of that name by a mutation, and awaits exactly that event.

import { sleep } from 'k6';
import execution from 'k6/execution';
import { WebSocket } from 'k6/experimental/websockets';
import { Counter, Trend } from 'k6/metrics';
import type { Options } from 'k6/options';
import { clearTimeout, setTimeout } from 'k6/timers';

declare const console: { warn(message: string): void };

const CLIENTS = Number(__ENV.CLIENTS);
const ITERATIONS = Number(__ENV.ITERATIONS);
const HOLD_MS = Number(__ENV.HOLD_SECONDS) * 1000;
const URL = `ws://${String(__ENV.ADDRESS)}/graphql`;
const DEADLINE_MS = 5000;
// An event that has not come by then is interrupted, not late. The same goes for `ready`.
const PATIENCE_MS = 15_000;
// Clients arrive over one hold. The first hold is longer, so that all are subscribed at once.
const OVERLAP_MS = 3000;

const SUBSCRIPTION = `subscription ($name: String!) {
  contactsCreated(condition: { orgId: "acme", name: $name }) { ready eventId items { rowId name } } }`;
const MUTATION = `mutation ($name: String!) {
  createContact(input: { contact: { name: $name } }) { clientMutationId } }`;

const rounds = Math.ceil(ITERATIONS / CLIENTS);
export const options: Options = {
  scenarios: {
    subscribers: {
      executor: 'shared-iterations',
      vus: CLIENTS,
      iterations: ITERATIONS,
      maxDuration: `${(rounds + 1) * (HOLD_MS + DEADLINE_MS) + 2 * PATIENCE_MS}ms`,
      gracefulStop: '0s',
    },
  },
  thresholds: {
    completed: [`count==${ITERATIONS}`],
    // No hold ends before then, so all clients were subscribed at once.
    first_ready_at: [`max<${HOLD_MS + OVERLAP_MS}`],
  },
  summaryTrendStats: ['med', 'p(99)', 'max'],
  systemTags: [],
};

const completed = new Counter('completed');
const late = new Counter('late');
const firstReadyAt = new Trend('first_ready_at');
const subscribeTime = new Trend('subscribe_time');
const eventTime = new Trend('event_time');

interface Message {
  type: string;
  id?: string;
  payload?: {
    errors?: unknown;
    data?: { contactsCreated?: { ready: boolean; items: { name: string }[] } };
  };
}

export default function iteration(): void {
  const isFirst = execution.vu.iterationInScenario === 0;
  if (isFirst) sleep((HOLD_MS / 1000) * ((execution.vu.idInTest - 1) / CLIENTS));
  const name = `contact-${execution.scenario.iterationInTest}`;
  const startedAt = Date.now();
  // @ts-expect-error k6 takes subprotocols, which its type declarations lack.
  const socket = new WebSocket(URL, ['graphql-transport-ws']);
  let writtenAt: number | undefined;
  let finished = false;
  let timer = setTimeout(finish, PATIENCE_MS, 'never ready');

  function finish(failure?: string): void {
    if (finished) return;
    finished = true;
    if (failure) console.warn(`${name}: ${failure}`);
    clearTimeout(timer);
    socket.close();
  }

  function send(id: string, query: string): void {
    socket.send(JSON.stringify({ type: 'subscribe', id, payload: { query, variables: { name } } }));
  }

  function write(): void {
    writtenAt = Date.now();
    send('write', MUTATION);
    timer = setTimeout(finish, PATIENCE_MS, 'no event');
  }

  function receive(text: string): void {
    const { type, payload } = JSON.parse(text) as Message;
    const event = payload?.data?.contactsCreated;
    if (type === 'connection_ack') {
      send('watch', SUBSCRIPTION);
    } else if (type === 'error' || payload?.errors) {
      finish(text);
    } else if (event?.ready) {
      subscribeTime.add(Date.now() - startedAt);
      if (isFirst) firstReadyAt.add(Date.now() - execution.scenario.startTime);
      clearTimeout(timer);
      timer = setTimeout(write, HOLD_MS + (isFirst ? OVERLAP_MS : 0));
    } else if (event) {
      if (writtenAt === undefined || event.items.length !== 1 || event.items[0]?.name !== name) {
        finish(`another's event: ${text}`);
        return;
      }
      const elapsed = Date.now() - writtenAt;
      eventTime.add(elapsed);
      (elapsed <= DEADLINE_MS ? completed : late).add(1);
      finish();
    }
  }

  socket.onopen = () => {
    socket.send(JSON.stringify({ type: 'connection_init' }));
  };
  socket.onmessage = (message) => {
    if (!finished) receive(message?.data as string);
  };
  socket.onerror = (event) => {
    finish(`socket error: ${String(event?.error)}`);
  };
  socket.onclose = () => {
    finish('the server closed the socket');
  };
}

interface Summary {
  state: { testRunDurationMs: number };
  metrics: Record<string, { values: Record<string, number> } | undefined>;
}

export function handleSummary({ state, metrics }: Summary): { stdout: string } {
  const count = (metric: string): number => metrics[metric]?.values.count ?? 0;
  const times = (metric: string): string =>
    ['med', 'p(99)', 'max']
      .map((stat) => metrics[metric]?.values[stat]?.toFixed(0) ?? '-')
      .join(' / ');
  return {
    stdout: `iterations                        ${ITERATIONS} in ${(state.testRunDurationMs / 1000).toFixed(1)} s
completed within 5 s              ${count('completed')}
late                              ${count('late')}
interrupted                       ${ITERATIONS - count('completed') - count('late')}
all clients subscribed after      ${metrics.first_ready_at?.values.max?.toFixed(0) ?? '-'} ms
connect to ready, p50/p99/max     ${times('subscribe_time')} ms
mutation to event, p50/p99/max    ${times('event_time')} ms
`,
  };
}
