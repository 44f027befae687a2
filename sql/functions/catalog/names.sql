-- How a spec's names find tables and columns.

-- org_id becomes orgId. Leading and trailing underscores stay.
CREATE OR REPLACE FUNCTION postg_realtime.camel_case(p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.string_agg(
    CASE n WHEN 1 THEN part
    ELSE pg_catalog.upper(pg_catalog.left(part, 1)) || pg_catalog.substr(part, 2) END, '' ORDER BY n)
  FROM pg_catalog.regexp_split_to_table(p_name, '(?<=[^_])_+(?=[^_])') WITH ORDINALITY t(part, n)
$$;

-- Each key that a condition may use, with all spellings of the column that it means. A camelCase
-- form counts only if no other column has it, as its name or as its own camelCase form.
CREATE OR REPLACE FUNCTION postg_realtime.column_spellings(p_table regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN (
    WITH named AS (
      SELECT attname::text COLLATE "default" AS exact,
             camel_case(attname::text COLLATE "default") AS camel
      FROM pg_attribute WHERE attrelid = p_table AND attnum > 0 AND NOT attisdropped
    ), spelled AS (
      SELECT CASE WHEN camel <> exact AND count(*) OVER (PARTITION BY camel) = 1
             THEN ARRAY[exact, camel] ELSE ARRAY[exact] END AS spellings
      FROM named)
    SELECT coalesce(jsonb_object_agg(key, spellings), '{}') FROM spelled, unnest(spellings) key);
END
$$;

-- The relation that `p_name` means under `p_search_path`, without needing rights on its schema.
CREATE OR REPLACE FUNCTION postg_realtime.find_relation(p_name text, p_search_path name[])
RETURNS pg_class LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts name[] := parse_ident(p_name);
  schemas name[] := CASE cardinality(parts) WHEN 1 THEN p_search_path WHEN 2 THEN parts[1:1] END;
  relation pg_class;
BEGIN
  SELECT c.* INTO relation FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relname = parts[cardinality(parts)] AND nspname = ANY (schemas)
  ORDER BY array_position(schemas, nspname) LIMIT 1;
  IF NOT FOUND THEN
    RAISE 'table % does not exist', p_name USING ERRCODE = '42P01',
      HINT = 'Spell it as in SQL, such as app.contacts or "My App"."Order".';
  END IF;
  RETURN relation;
END
$$;

-- Whether a relation is a view on which there can be live queries.
CREATE OR REPLACE FUNCTION postg_realtime.is_users_view(p_relation pg_class) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN p_relation.relkind = 'v' AND p_relation.relpersistence <> 't' AND p_relation.oid >= 16384
    AND p_relation.relnamespace <> 'postg_realtime'::regnamespace;
END
$$;

-- The id under which a table is subscribable, after noticing its changes.
CREATE OR REPLACE FUNCTION postg_realtime.subscribable_id(p_table regclass) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  t tables;
BEGIN
  PERFORM sync_table(p_table);
  SELECT * INTO t FROM tables WHERE relation = p_table;
  IF t.active AND disabled_capture(t.layout) IS NULL THEN
    RETURN t.id;
  ELSIF t.active THEN
    RAISE 'table % is not being captured: %', p_table, disabled_capture(t.layout)
      USING ERRCODE = '55000';
  END IF;
  RAISE 'table % is not subscribable: %', p_table, coalesce(
      capture_obstacle(p_table), t.problem,
      format('run SELECT postg_realtime.make_subscribable(%L)', p_table))
    USING ERRCODE = '55000';
END
$$;

-- The `subscribable_id` of the table that `p_name` means under `p_search_path`.
CREATE OR REPLACE FUNCTION postg_realtime.find_subscribable(p_name text, p_search_path name[])
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN subscribable_id((find_relation(p_name, p_search_path)).oid);
END
$$;
