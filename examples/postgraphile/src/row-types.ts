// The types of a row, its key and a patch. They repeat the table type's column fields and run
// those fields' own plans, so hidden, renamed and wrapped columns behave as they do in queries.

import type { JsonObject } from 'libpgrt';
import type { PgCodecWithAttributes } from 'postgraphile/@dataplan/pg';
import {
  type FieldPlanResolver,
  type GrafastFieldConfig,
  lambda,
  type Step,
  UnbatchedStep,
} from 'postgraphile/grafast';
import {
  getNullableType,
  type GraphQLObjectType,
  type GraphQLOutputType,
} from 'postgraphile/graphql';

import { currentSelection } from './selection.ts';
import type { Table } from './table.ts';
import { decoderFor } from './values.ts';

export type Fields = Record<string, GrafastFieldConfig<Step>>;

/** The value behind a patch type. */
export interface Patch {
  changed: JsonObject;
  row: JsonObject;
}

/** Stands in for a selected table row while a field is planned, and notes the columns it reads. */
class ImageStep extends UnbatchedStep<JsonObject> {
  override isSyncAndSafe = true;
  readonly #codec: PgCodecWithAttributes;
  readonly #readColumns: Set<string>[];

  constructor($image: Step, codec: PgCodecWithAttributes, readColumns: Set<string>[]) {
    super();
    this.addDependency($image);
    this.#codec = codec;
    this.#readColumns = readColumns;
  }

  get(column: string): Step {
    const attribute = this.#codec.attributes[column];
    if (!attribute) throw new Error(`${this.#codec.name} has no column ${column}`);
    for (const columns of this.#readColumns) columns.add(column);
    const decode = decoderFor(attribute.codec);
    return lambda(this.getDep<Step<JsonObject>>(0), (image) => decode(image[column]), true);
  }

  unbatchedExecute(_extra: unknown, image: JsonObject): JsonObject {
    return image;
  }
}

function nodeIdField({ inflection }: GraphileBuild.Build): string | undefined {
  return Reflect.has(inflection, 'nodeIdFieldName') ? inflection.nodeIdFieldName() : undefined;
}

/** `planImage` gets the field's column, or `undefined` for the node id. */
function repeatFields(
  build: GraphileBuild.Build,
  table: Table,
  wanted: (column: string) => boolean,
  planImage: ($parent: Step, column: string | undefined) => ImageStep,
): Fields {
  const model = build.getTypeByName(table.names.model) as GraphQLObjectType;
  const fields: Fields = {};
  for (const [name, field] of Object.entries(model.toConfig().fields)) {
    const column = table.columns.get(name);
    if (column === undefined ? name !== nodeIdField(build) : !wanted(column)) continue;
    const plan: FieldPlanResolver<ImageStep> =
      field.extensions?.grafast?.plan ?? (($image) => $image.get(column ?? name));
    fields[name] = {
      type: field.type,
      description: field.description,
      deprecationReason: field.deprecationReason,
      ...(field.resolve && { resolve: field.resolve }),
      plan: ($parent, args, info) => plan(planImage($parent, column), args, info),
    };
  }
  return fields;
}

function patchFields(build: GraphileBuild.Build, table: Table): Fields {
  const fields = repeatFields(
    build,
    table,
    () => true,
    ($parent, column) => {
      const { columns, patched } = currentSelection();
      const part = column === undefined ? 'row' : 'changed';
      const $image = lambda($parent as Step<Patch>, (patch) => patch[part], true);
      return new ImageStep($image, table.codec, part === 'row' ? [columns] : [columns, patched]);
    },
  );
  for (const field of Object.values(fields)) {
    field.type = getNullableType(field.type) as GraphQLOutputType;
  }
  return fields;
}

export function registerObject(
  build: GraphileBuild.Build,
  name: string,
  description: string,
  fields: () => Fields,
): void {
  build.registerObjectType(name, {}, () => ({ description, fields }), 'PgRealtimePlugin');
}

export function registerRowTypes(build: GraphileBuild.Build, table: Table): void {
  const { names, keyColumns } = table;
  const planImage = ($image: Step): ImageStep =>
    new ImageStep($image, table.codec, [currentSelection().columns]);

  registerObject(build, names.row, `The columns of a \`${names.model}\`.`, () =>
    repeatFields(build, table, () => true, planImage),
  );
  if (keyColumns.length === 0) return;
  registerObject(build, names.key, `What identifies a \`${names.model}\`.`, () =>
    repeatFields(build, table, (column) => keyColumns.includes(column), planImage),
  );
  registerObject(build, names.patch, 'New values. A column that did not change is null.', () =>
    patchFields(build, table),
  );
}
