-- A concern is a column of a table with a query. It says whose access a change of a row can alter:
-- that of identities for which the query yields the row's value. The query is text in which all that
-- is not built in has its schema. It comes from a hint, or is derived from policies.

-- The type as which a concern's values are printed for this column. NULL unless their JSON is equal
-- exactly when they are. Integers print alike, and the widest cannot overflow.
CREATE OR REPLACE FUNCTION postg_realtime.concern_type(p_table oid, p_column text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  described jsonb := (
    SELECT describe_column(atttypid, attcollation) FROM pg_attribute
    WHERE attrelid = p_table AND attname = p_column AND attnum > 0 AND NOT attisdropped);
BEGIN
  RETURN CASE
    WHEN described->>'kind' IN ('int2', 'int4', 'int8') THEN 'bigint'
    WHEN described->>'kind' IN ('uuid', 'enum', 'bool', 'date')
      OR described->>'kind' IN ('text', 'varchar') AND described->'deterministic' = 'true'
      THEN described->>'type' END;
END
$$;

-- The functions and relations that a concern's query names.
CREATE OR REPLACE FUNCTION postg_realtime.query_references(p_query text)
RETURNS TABLE (catalog regclass, object oid) LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY SELECT * FROM text_references(p_query, ARRAY['pg_catalog'::regnamespace::oid]);
END
$$;

-- All that a concern's query reaches when a role runs it. It serves a policy, and so is behind one.
CREATE OR REPLACE FUNCTION postg_realtime.query_reach(p_query text, p_role oid)
RETURNS postg_realtime.reached[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  tree text := (SELECT string_agg(tree_naming(catalog, object), '') FROM query_references(p_query));
BEGIN
  RETURN ARRAY(
    SELECT (catalog, object, runner, reader, schemas, named_by, true, behind_function)::reached
    FROM reached_objects(tree, p_role, device_schemas()));
END
$$;

-- Whether what a query yields, with this `query_reach`, changes only with the tables that it reads.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_query(p_query text,
                                                            p_reach postg_realtime.reached[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN is_timeless_body(p_query, ARRAY['pg_catalog'::regnamespace::oid]) AND is_timeless(p_reach);
END
$$;

-- Whether a role has the rights to run a concern's query. A policy needs fewer than its text does.
CREATE OR REPLACE FUNCTION postg_realtime.may_run_query(p_query text, p_role oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  tokens text[] := body_tokens(p_query, false);
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM generate_subscripts(tokens, 1) i JOIN pg_namespace n ON nspname = tokens[i]::name
    WHERE tokens[i + 1] = '.' AND NOT has_schema_privilege(p_role, n.oid, 'USAGE')
  ) AND NOT EXISTS (
    SELECT FROM query_references(p_query) WHERE CASE catalog
      WHEN 'pg_proc'::regclass THEN NOT has_function_privilege(p_role, object, 'EXECUTE')
      ELSE NOT has_any_column_privilege(p_role, object, 'SELECT') OR EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = object AND attnum > 0 AND attname = ANY (tokens)
          AND NOT has_column_privilege(p_role, object, attnum, 'SELECT')) END);
END
$$;

-- A concern as a device gets it. Its `sql` gives the JSON of each value that is not NULL.
CREATE OR REPLACE FUNCTION postg_realtime.concern_entry(p_table oid, p_column text, p_query text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  kind text := (SELECT describe_column(atttypid, attcollation)->>'kind' FROM pg_attribute
                WHERE attrelid = p_table AND attname = p_column);
BEGIN
  -- An enum prints as its label does, and naming its type would take rights on its schema.
  RETURN jsonb_build_object('column', p_column, 'kind', kind, 'sql', format(
    'SELECT pg_catalog.to_json(value::pg_catalog.%I)::pg_catalog.text FROM (%s) concern(value) '
    'WHERE value IS NOT NULL',
    CASE WHEN kind = 'enum' THEN 'text' WHEN kind IN ('int2', 'int4') THEN 'int8' ELSE kind END,
    p_query));
END
$$;
