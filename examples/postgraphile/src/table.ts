// Which tables are subscribable, and what their GraphQL types and fields are called.

import type { PgCodecWithAttributes, PgResource } from 'postgraphile/@dataplan/pg';

export type Change = 'created' | 'updated' | 'deleted';

/** What a field of the root subscription type sends. */
export type FieldKind = Change | 'live';

export interface Table {
  resource: PgResource;
  codec: PgCodecWithAttributes;
  serviceName: string;
  /** Without quotes or schema. */
  bareName: string;
  /** Quoted, with its schema. */
  sqlName: string;
  /** The stored columns, by GraphQL field name. */
  columns: Map<string, string>;
  /** Empty if there is no primary key. */
  keyColumns: readonly string[];
  /** All the others tell rows by their key, so a table without one has only `created`. */
  kinds: FieldKind[];
  names: {
    /** PostGraphile's own type, whose fields ours repeat. */
    model: string;
    row: string;
    key: string;
    patch: string;
    update: string;
    listChange: string;
    field(kind: FieldKind): string;
    payload(kind: FieldKind): string;
  };
}

export function quote(identifier: string): string {
  return `"${identifier.replaceAll('"', '""')}"`;
}

function describe({ inflection }: GraphileBuild.Build, resource: PgResource): Table | undefined {
  const codec = resource.codec as PgCodecWithAttributes;
  const source = codec.extensions?.pg;
  if (!source?.serviceName) return undefined;
  const columns = new Map<string, string>();
  for (const [attributeName, attribute] of Object.entries(codec.attributes)) {
    if (attribute.via || attribute.expression) continue;
    columns.set(inflection.attribute({ attributeName, codec }), attributeName);
  }
  const keyColumns = resource.uniques.find((unique) => unique.isPrimary)?.attributes ?? [];
  const singular = inflection.singularize(resource.name);
  const plural = inflection.pluralize(resource.name);
  const typeName = (...words: string[]): string => inflection.upperCamelCase(words.join('_'));
  return {
    resource,
    codec,
    serviceName: source.serviceName,
    bareName: source.name,
    sqlName: `${quote(source.schemaName)}.${quote(source.name)}`,
    columns,
    keyColumns,
    kinds: keyColumns.length > 0 ? ['created', 'updated', 'deleted', 'live'] : ['created'],
    names: {
      model: inflection.tableType(codec),
      row: typeName('pure', singular),
      key: typeName(singular, 'key'),
      patch: typeName('partial', 'pure', singular),
      update: typeName(singular, 'update'),
      listChange: typeName(plural, 'live', 'change'),
      field: (kind) => inflection.camelCase(`${plural}_${kind}`),
      payload: (kind) => typeName(plural, kind, 'subscription'),
    },
  };
}

export function subscribableTables(build: GraphileBuild.Build): Table[] {
  return Object.values(build.input.pgRegistry.pgResources)
    .filter(
      (resource) =>
        !resource.parameters &&
        resource.codec.extensions?.isTableLike &&
        !resource.codec.polymorphism &&
        build.behavior.pgResourceMatches(resource, 'subscribable'),
    )
    .flatMap((resource) => describe(build, resource as PgResource) ?? []);
}
