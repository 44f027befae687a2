import { operationPlan } from 'postgraphile/grafast';

/** What a client asked for, with fragments, `@skip` and `@include` applied. */
export class Selection {
  /** Every column to deliver. */
  readonly columns = new Set<string>();
  /** The columns under `patch`. */
  readonly patched = new Set<string>();
  readonly notices = new Set<'ready' | 'left' | 'gap'>();
}

const selections = new WeakMap<object, Selection>();

/**
 * The selection of the operation being planned, which has one root field as it is a subscription.
 * Fields add to it as they are planned. Grafast caches the plan, so clients share the work.
 */
export function currentSelection(): Selection {
  const plan = operationPlan();
  const selection = selections.get(plan) ?? new Selection();
  selections.set(plan, selection);
  return selection;
}
