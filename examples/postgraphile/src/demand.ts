// Grafast reads a subscription's source as fast as it can and queues the results without limit.
// This carries the transport's demand around Grafast, so that a slow client holds its source back.

import type { GrafastExecutionArgs } from 'postgraphile/grafast';

/** Whether the transport has asked for a result that the source has not yet supplied. */
export class Demand {
  open = false;
  onOpen: (() => void) | undefined;
}

export const REQUEST_KEY = 'pgRealtimeRequest';

/** What the context of a subscription holds under `REQUEST_KEY`. */
export interface Request {
  demand: Demand;
  preset: GraphileConfig.Preset | undefined;
}

function watch(results: AsyncIterator<unknown>, demand: Demand): void {
  const next = results.next.bind(results);
  results.next = () => {
    demand.open = true;
    demand.onOpen?.();
    return next();
  };
}

export async function paceByClient<Result extends object>(
  args: GrafastExecutionArgs,
  subscribe: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const demand = new Demand();
  // A server may use one context for several operations.
  const context = args.contextValue ?? {};
  args.contextValue = Object.assign(
    Object.create(Object.getPrototypeOf(context) as object | null) as object,
    context,
    { [REQUEST_KEY]: { demand, preset: args.resolvedPreset } satisfies Request },
  );
  const result = await subscribe();
  if (demand.onOpen && 'next' in result) watch(result as AsyncIterator<unknown>, demand);
  return result;
}
