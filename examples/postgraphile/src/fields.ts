// The fields of the root subscription type.

import type { Batch, Spec } from 'libpgrt';
import {
  constant,
  context as planContext,
  type ExecutionDetails,
  type GrafastResultsList,
  lambda,
  object,
  Step,
} from 'postgraphile/grafast';
import {
  type GraphQLFieldConfigArgumentMap,
  type GraphQLInputType,
  GraphQLInt,
  GraphQLList,
  GraphQLNonNull,
} from 'postgraphile/graphql';

import { filterOf } from './condition.ts';
import { type Request, REQUEST_KEY } from './demand.ts';
import { type Event, eventsOf } from './events.ts';
import { Feed } from './feed.ts';
import { hubFor } from './hub.ts';
import { LiveList } from './live-list.ts';
import { type Argument, planArgument } from './query-builder.ts';
import type { Fields } from './row-types.ts';
import { currentSelection, type Selection } from './selection.ts';
import { deliveryOf, identityOf, type PgSettings, windowOf } from './spec.ts';
import { type FieldKind, subscribableTables, type Table } from './table.ts';

type Context = Record<string, unknown>;
interface Arguments {
  condition: Argument;
  orderBy: Argument;
  first: number | null | undefined;
}
type OpenFeed = (context: Context, args: Arguments) => Feed;

/** Opens a feed for each request that uses the plan. */
class FeedStep extends Step<Event[]> {
  override isSyncAndSafe = false;
  readonly #open: OpenFeed;

  constructor($args: Step, open: OpenFeed) {
    super();
    this.addDependency(planContext());
    this.addDependency($args);
    this.#open = open;
  }

  execute({ indexMap, values }: ExecutionDetails<Parameters<OpenFeed>>): GrafastResultsList<Feed> {
    const [contexts, args] = values;
    return indexMap((index) => this.#open(contexts.at(index), args.at(index)));
  }
}

function payloadOrThrow(event: Event): Event {
  if ('error' in event) throw event.error;
  return event;
}

/** The type of one of the connection's arguments, unless the plugin that makes it is off. */
function connectionType(
  build: GraphileBuild.Build,
  table: Table,
  inflector: 'conditionType' | 'orderByType',
): GraphQLInputType | undefined {
  if (!Reflect.has(build.inflection, inflector)) return undefined;
  const name = build.inflection[inflector](table.names.model);
  return build.getTypeByName(name) as GraphQLInputType | undefined;
}

function argumentsOf(
  build: GraphileBuild.Build,
  table: Table,
  kind: FieldKind,
): GraphQLFieldConfigArgumentMap {
  const args: GraphQLFieldConfigArgumentMap = {};
  const condition = connectionType(build, table, 'conditionType');
  if (condition) args.condition = { type: condition, description: 'Which rows. Default: all.' };
  if (kind !== 'live') return args;
  const order = connectionType(build, table, 'orderByType');
  if (order) {
    const type = new GraphQLList(new GraphQLNonNull(order));
    args.orderBy = { type, description: 'The primary key, ascending, breaks ties.' };
  }
  args.first = { type: GraphQLInt, description: 'Only the first so many rows. Default: all.' };
  return args;
}

function eventMaker(kind: FieldKind, selection: Selection): (batch: Batch<Feed>) => Event[] {
  if (kind !== 'live') return (batch) => eventsOf(batch, selection);
  const list = new LiveList();
  return (batch) => list.eventsOf(batch);
}

function feedOpener(table: Table, kind: FieldKind, selection: Selection): OpenFeed {
  return (context, { condition, orderBy, first }) => {
    const { demand, preset } = (context[REQUEST_KEY] ?? {}) as Partial<Request>;
    const service = preset?.pgServices?.find(({ name }) => name === table.serviceName);
    if (!demand || !preset || !service) {
      throw new Error(
        "PgRealtimePlugin needs Grafast's subscribe() to be given the resolved preset",
      );
    }
    const feed = new Feed(eventMaker(kind, selection), demand);
    const subscribe = async (): Promise<void> => {
      const pgSettings = (await context[service.pgSettingsKey ?? '']) as PgSettings;
      const spec: Spec = {
        ...deliveryOf(table, kind, selection),
        ...identityOf(pgSettings),
        ...filterOf(table, condition),
        ...(kind === 'live' && windowOf(table, [condition, orderBy], first)),
      };
      await hubFor(service, preset).subscribe(spec, feed);
    };
    subscribe().catch((error: unknown) => feed.fail(error));
    return feed;
  };
}

function subscriptionField(
  build: GraphileBuild.Build,
  table: Table,
  kind: FieldKind,
): Fields[string] {
  const args = argumentsOf(build, table, kind);
  return {
    type: build.getOutputTypeByName(table.names.payload(kind)),
    description:
      kind === 'live'
        ? `Sends a list of \`${table.names.model}\` rows, and again whenever it changes.`
        : `Sends \`${table.names.model}\` rows as they are ${kind}.`,
    args,
    subscribePlan(_$root, fieldArgs) {
      const $args = object({
        condition: planArgument(fieldArgs, 'condition', 'condition' in args),
        orderBy: planArgument(fieldArgs, 'orderBy', 'orderBy' in args),
        first: 'first' in args ? fieldArgs.getRaw('first') : constant(undefined),
      });
      return new FeedStep($args, feedOpener(table, kind, currentSelection()));
    },
    plan: ($event) => lambda($event as Step<Event>, payloadOrThrow),
  };
}

export function addSubscriptionFields(
  fields: Fields,
  build: GraphileBuild.Build,
  hookContext: GraphileBuild.ContextObjectFields,
): Fields {
  for (const table of subscribableTables(build)) {
    for (const kind of table.kinds) {
      const fieldName = table.names.field(kind);
      const field = hookContext.fieldWithHooks(
        { fieldName },
        subscriptionField(build, table, kind),
      );
      build.extend(fields, { [fieldName]: field }, `PgRealtimePlugin, for ${table.sqlName}`);
    }
  }
  return fields;
}
