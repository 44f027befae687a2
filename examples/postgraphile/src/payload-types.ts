// The types of the events that subscriptions send.

import { access, lambda, type Step } from 'postgraphile/grafast';
import {
  GraphQLBoolean,
  GraphQLInt,
  GraphQLList,
  GraphQLNonNull,
  type GraphQLNullableType,
  type GraphQLOutputType,
  GraphQLString,
} from 'postgraphile/graphql';

import type { Update } from './events.ts';
import { type Fields, registerObject } from './row-types.ts';
import { currentSelection } from './selection.ts';
import type { Change, Table } from './table.ts';

const GAP_TYPE = 'SubscriptionGap';
const GAP_REASONS = {
  expired: 'The client fell further behind than the log is kept.',
  rewound: 'A crash, promotion or restore may have taken back commits.',
  schema: "The table, its capture settings or the client's access changed.",
  unreadable: 'A row could not be judged.',
  truncated: 'The table was emptied. Only a subscription to deletes gets this.',
  unknown: 'Another reason.',
};

type NullableOutput = GraphQLNullableType & GraphQLOutputType;

function listOf(type: NullableOutput): GraphQLOutputType {
  return new GraphQLNonNull(new GraphQLList(new GraphQLNonNull(type)));
}

function named(build: GraphileBuild.Build, name: string): NullableOutput {
  return build.getOutputTypeByName(name) as NullableOutput;
}

/** A field whose events are sent only to clients that select it. */
function notice(
  name: 'ready' | 'left' | 'gap',
  type: GraphQLOutputType,
  description: string,
): Fields {
  const plan = ($event: Step): Step => {
    currentSelection().notices.add(name);
    return access($event, name);
  };
  return { [name]: { type, description, plan } };
}

function updateFields(build: GraphileBuild.Build, { names, columns }: Table): Fields {
  const planChanged = ($update: Step): Step => {
    const { patched } = currentSelection();
    const changedFields = ({ patch }: Update): string[] =>
      [...columns]
        .filter(([, column]) => patched.has(column) && Object.hasOwn(patch.changed, column))
        .map(([field]) => field);
    return lambda($update as Step<Update>, changedFields, true);
  };
  return {
    key: {
      type: new GraphQLNonNull(named(build, names.key)),
      description: 'The key before the update; of a row that entered, the key after it.',
    },
    patch: { type: new GraphQLNonNull(named(build, names.patch)) },
    changed: {
      type: listOf(GraphQLString),
      description:
        'The selected fields that `patch` sets, which tells "now null" from "unchanged".',
      plan: planChanged,
    },
    entered: {
      type: new GraphQLNonNull(GraphQLBoolean),
      description: 'The update made the row match or visible, so `patch` holds every column.',
    },
  };
}

function payloadFields(build: GraphileBuild.Build, { names }: Table, change: Change): Fields {
  const item = { created: names.row, updated: names.update, deleted: names.key }[change];
  return {
    eventId: { type: new GraphQLNonNull(GraphQLString), description: 'Identifies this event.' },
    items: { type: listOf(named(build, item)), description: `The rows ${change}, in order.` },
    ...notice(
      'ready',
      new GraphQLNonNull(GraphQLBoolean),
      'True in a first event without items. Every change that commits after it is sent.',
    ),
    ...notice('gap', named(build, GAP_TYPE), "The client's copy may be wrong, so refetch."),
    ...(change === 'updated' &&
      notice(
        'left',
        listOf(named(build, names.key)),
        'Rows that an update made stop matching, or hid. Such an event has no items.',
      )),
  };
}

function listChangeFields(build: GraphileBuild.Build, { names }: Table): Fields {
  return {
    from: { type: GraphQLInt, description: 'Remove the row at this index. Null if it enters.' },
    to: { type: GraphQLInt, description: 'Then insert `node` at this index. Null if it leaves.' },
    node: { type: new GraphQLNonNull(named(build, names.row)) },
  };
}

function listFields(build: GraphileBuild.Build, { names }: Table): Fields {
  return {
    eventId: { type: new GraphQLNonNull(GraphQLString), description: 'Identifies this event.' },
    nodes: { type: listOf(named(build, names.row)), description: 'The whole list, as it is now.' },
    reset: {
      type: new GraphQLNonNull(GraphQLBoolean),
      description: 'Whether `changes` begin from an empty list, as in the first event.',
    },
    changes: {
      type: listOf(named(build, names.listChange)),
      description: 'Applied in order to the list of the last event, these give `nodes`.',
    },
  };
}

export function registerPayloadTypes(build: GraphileBuild.Build, tables: Table[]): void {
  if (tables.length === 0) return;
  const values = Object.fromEntries(
    Object.entries(GAP_REASONS).map(([value, description]) => [
      value.toUpperCase(),
      { value, description },
    ]),
  );
  build.registerEnumType(
    GAP_TYPE,
    {},
    () => ({ description: 'Why a subscription may have missed changes.', values }),
    'PgRealtimePlugin',
  );
  for (const table of tables) {
    const { names, kinds } = table;
    if (kinds.includes('live')) {
      registerObject(build, names.listChange, `A step of \`${names.field('live')}\`.`, () =>
        listChangeFields(build, table),
      );
    }
    if (kinds.includes('updated')) {
      registerObject(build, names.update, `A change to a \`${names.model}\`.`, () =>
        updateFields(build, table),
      );
    }
    for (const kind of kinds) {
      registerObject(build, names.payload(kind), `An event of \`${names.field(kind)}\`.`, () =>
        kind === 'live' ? listFields(build, table) : payloadFields(build, table, kind),
      );
    }
  }
}
