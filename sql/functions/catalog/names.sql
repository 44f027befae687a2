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

-- The id under which a table is subscribable, after noticing its changes. `p_name` is read by
-- `p_search_path`, without needing rights on the table's schema.
CREATE OR REPLACE FUNCTION postg_realtime.find_subscribable(p_name text, p_search_path name[])
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  parts name[] := parse_ident(p_name);
  schemas name[] := CASE cardinality(parts) WHEN 1 THEN p_search_path WHEN 2 THEN parts[1:1] END;
  found_table regclass;
  t tables;
BEGIN
  SELECT c.oid INTO found_table FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relname = parts[cardinality(parts)] AND nspname = ANY (schemas)
  ORDER BY array_position(schemas, nspname) LIMIT 1;
  IF NOT FOUND THEN
    RAISE 'table % does not exist', p_name USING ERRCODE = '42P01',
      HINT = 'Spell it as in SQL, such as app.contacts or "My App"."Order".';
  END IF;
  PERFORM sync_table(found_table);
  SELECT * INTO t FROM tables WHERE relation = found_table;
  IF t.active AND disabled_capture(t.layout) IS NULL THEN
    RETURN t.id;
  ELSIF t.active THEN
    RAISE 'table % is not being captured: %', found_table, disabled_capture(t.layout)
      USING ERRCODE = '55000';
  END IF;
  RAISE 'table % is not subscribable: %', found_table, coalesce(
      capture_obstacle(found_table), t.problem,
      format('run SELECT postg_realtime.make_subscribable(%L)', found_table))
    USING ERRCODE = '55000';
END
$$;
