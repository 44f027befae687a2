// The fields of the root subscription type.

import {
  context as planContext,
  type ExecutionDetails,
  type GrafastResultsList,
  lambda,
  Step,
} from 'postgraphile/grafast';
import type { GraphQLInputObjectType } from 'postgraphile/graphql';

import { type Request, REQUEST_KEY } from './demand.ts';
import type { Event, Payload } from './events.ts';
import { Feed } from './feed.ts';
import { hubFor } from './hub.ts';
import type { Fields } from './row-types.ts';
import { currentSelection, type Selection } from './selection.ts';
import {
  type ConditionInput,
  conditionReader,
  deliveryOf,
  identityOf,
  type PgSettings,
} from './spec.ts';
import { type Change, subscribableTables, type Table } from './table.ts';

type Context = Record<string, unknown>;
type OpenFeed = (context: Context, args: { condition?: ConditionInput }) => Feed;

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

function payloadOrThrow(event: Event): Payload {
  if ('error' in event) throw event.error;
  return event;
}

/** The connection's condition type, unless the plugin that makes it is off. */
function conditionTypeOf(
  build: GraphileBuild.Build,
  table: Table,
): GraphQLInputObjectType | undefined {
  if (!Reflect.has(build.inflection, 'conditionType')) return undefined;
  const name = build.inflection.conditionType(table.names.model);
  return build.getTypeByName(name) as GraphQLInputObjectType | undefined;
}

function subscriptionField(
  build: GraphileBuild.Build,
  table: Table,
  change: Change,
): Fields[string] {
  const conditionType = conditionTypeOf(build, table);
  const readCondition = conditionReader(build, table, conditionType);

  const openFeed = (selection: Selection, context: Context, condition: ConditionInput): Feed => {
    const { demand, preset } = (context[REQUEST_KEY] ?? {}) as Partial<Request>;
    const service = preset?.pgServices?.find(({ name }) => name === table.serviceName);
    if (!demand || !preset || !service) {
      throw new Error(
        "PgRealtimePlugin needs Grafast's subscribe() to be given the resolved preset",
      );
    }
    const feed = new Feed(selection, demand);
    const subscribe = async (): Promise<void> => {
      const pgSettings = (await context[service.pgSettingsKey ?? '']) as PgSettings;
      const spec = {
        ...deliveryOf(table, change, selection),
        ...identityOf(pgSettings),
        condition: readCondition(condition),
      };
      await hubFor(service, preset).subscribe(spec, feed);
    };
    subscribe().catch((error: unknown) => feed.fail(error));
    return feed;
  };

  return {
    type: build.getOutputTypeByName(table.names.payload(change)),
    description: `Sends \`${table.names.model}\` rows as they are ${change}.`,
    args: conditionType && {
      condition: { type: conditionType, description: 'Which rows to hear of. Default: all.' },
    },
    subscribePlan(_$root, fieldArgs) {
      const selection = currentSelection();
      return new FeedStep(fieldArgs.getRaw(), (context, args) =>
        openFeed(selection, context, args.condition),
      );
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
    for (const change of table.changes) {
      const fieldName = table.names.field(change);
      const field = hookContext.fieldWithHooks(
        { fieldName },
        subscriptionField(build, table, change),
      );
      build.extend(fields, { [fieldName]: field }, `PgRealtimePlugin, for ${table.sqlName}`);
    }
  }
  return fields;
}
