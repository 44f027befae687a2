-- A hint is the `concerns` of `make_subscribable`. It is stored as text, which survives a dump and
-- keeps no migration from dropping anything. A hint that no longer fits is not used, which costs
-- queries but never makes a result wrong.

-- Checks a hint's expression for one column, reading its names by `p_search_path`. Returns
--   query  a SELECT of its values, in Postgres's own spelling
--   uses   the identities of the functions, relations and columns that this names
-- Writes: nothing; its scratch view is rolled back.
CREATE OR REPLACE FUNCTION postg_realtime.compile_concern(p_table regclass, p_column text,
                                                          p_expression text, p_search_path text)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp
SET datestyle = 'ISO' SET intervalstyle = postgres SET extra_float_digits = 1
SET quote_all_identifiers = off AS $$
DECLARE
  scratch text := 'postg_realtime.scratch_' || md5(gen_random_uuid()::text);
  is_query boolean := p_expression ~* '^[\s(]*(?:select|values|with|table)\M';
  enclosed text := format('(%s%s)', p_expression, chr(10));
  -- The CASE is folded away, so that nothing of it is planned or run.
  probe_sql text := format('SELECT CASE WHEN false THEN EXISTS (SELECT %s) END',
                           CASE WHEN is_query THEN 'FROM ' || enclosed || ' given' ELSE enclosed END);
  probe refcursor;
  query text;
  given_type regtype;
  wanted_type regtype := concern_type(p_table, p_column);
  compiled jsonb;
BEGIN
  PERFORM set_config('search_path', p_search_path, true);
  -- A cursor refuses a second statement before running any.
  BEGIN
    OPEN probe FOR EXECUTE probe_sql;
  EXCEPTION WHEN syntax_error THEN
    -- Such as "(SELECT 1) + 1", which only begins like a query.
    is_query := false;
    OPEN probe FOR EXECUTE pg_catalog.format(
      'SELECT CASE WHEN false THEN EXISTS (SELECT %s) END', enclosed);
  END;
  CLOSE probe;
  EXECUTE pg_catalog.format('CREATE VIEW %s (value) AS %s %s', scratch,
                            CASE WHEN NOT is_query THEN 'SELECT' END, enclosed);
  PERFORM pg_catalog.set_config('search_path', 'pg_catalog, postg_realtime, pg_temp', true);

  IF (SELECT relnatts FROM pg_class WHERE oid = scratch::regclass) <> 1 THEN
    RAISE 'it gives more than one column' USING ERRCODE = '42601';
  END IF;
  given_type := (SELECT atttypid FROM pg_attribute WHERE attrelid = scratch::regclass AND attnum = 1);
  EXECUTE format('SELECT NULL::%s::%s WHERE false', given_type, wanted_type);
  query := rtrim(btrim(pg_get_viewdef(scratch::regclass)), ';');
  IF NOT is_timeless_query(query, query_reach(query, (SELECT oid FROM pg_roles
                                                      WHERE rolname = current_user)))
      OR wanted_type = 'date'::regtype AND (SELECT typcategory <> 'D' FROM pg_type WHERE oid = given_type)
  THEN
    RAISE 'it may depend on the clock, on chance, on the catalogs or on SQL that cannot be followed'
      USING ERRCODE = '22023';
  END IF;
  compiled := jsonb_build_object('query', query, 'uses', ARRAY(
    SELECT DISTINCT (pg_identify_object(refclassid, refobjid, refobjsubid)).identity
    FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE ev_class = scratch::regclass AND refobjid <> ev_class
      AND (refclassid, refobjid) IN (SELECT catalog::oid, object FROM query_references(query))
    ORDER BY 1));
  RAISE USING ERRCODE = 'RTUND';
EXCEPTION
  WHEN SQLSTATE 'RTUND' THEN
    RETURN compiled;
  WHEN data_exception OR syntax_error_or_access_rule_violation OR feature_not_supported
      OR invalid_schema_name THEN
    RAISE 'bad concerns for column % of %: %', quote_ident(p_column), p_table,
      CASE SQLSTATE WHEN '42P11' THEN 'it is more than one statement' ELSE SQLERRM END
      USING ERRCODE = SQLSTATE,
        HINT = 'Give an expression or a SELECT that yields values of the column for the current '
               'role and settings, such as auth.uid(). It has no row to refer to. Unnest an array.';
END
$$;

-- Replaces a subscribable table's hint. Writes: tables.
CREATE OR REPLACE FUNCTION postg_realtime.set_concerns(p_table regclass, p_concerns jsonb,
                                                       p_search_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  name text;
  expression jsonb;
  compiled jsonb;
BEGIN
  IF jsonb_typeof(p_concerns) <> 'object' OR p_concerns @? 'strict $.* ? (@.type() != "string")' THEN
    RAISE 'concerns must be a JSON object that gives SQL, as a string, for each column'
      USING ERRCODE = '22023', HINT = 'Write it like {"user_id": "auth.uid()"}.';
  END IF;
  FOR name, expression IN SELECT * FROM jsonb_each(p_concerns) LOOP
    IF NOT EXISTS (SELECT FROM pg_attribute
                   WHERE attrelid = p_table AND attname = name AND attnum > 0 AND NOT attisdropped) THEN
      RAISE '% has no column %', p_table, quote_literal(name) USING ERRCODE = '42703';
    ELSIF concern_type(p_table, name) IS NULL THEN
      RAISE 'bad concerns for column % of %: equal values of its type can be spelled differently',
        quote_ident(name), p_table USING ERRCODE = '22023',
        HINT = 'Use a column of integers, uuid, an enum, boolean, date, or text or varchar with a '
               'deterministic collation.';
    END IF;
    compiled := coalesce(compiled, '{}') || jsonb_build_object(
      name, compile_concern(p_table, name, expression #>> '{}', p_search_path));
  END LOOP;
  UPDATE tables SET concerns = compiled WHERE relation = p_table AND concerns IS DISTINCT FROM compiled;
END
$$;

-- A stored hint in the form that `make_subscribable` takes.
CREATE OR REPLACE FUNCTION postg_realtime.hint_queries(p_hint jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT jsonb_object_agg(key, value->'query') FROM jsonb_each(p_hint)
$$;

-- Lets a hint follow renamed columns into a table's newer layout. It ends with any of its columns,
-- since the others alone would claim too much. Writes: tables.
CREATE OR REPLACE FUNCTION postg_realtime.follow_hinted_columns(p_table postg_realtime.tables,
                                                                p_layout jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  UPDATE tables SET concerns = (
    SELECT CASE WHEN every(new_name IS NOT NULL)
           THEN jsonb_object_agg(coalesce(new_name, ''), hint.value) END
    FROM jsonb_each(p_table.concerns) hint
    LEFT JOIN jsonb_each(p_table.layout->'columns') was ON was.value->>'name' = hint.key,
      jsonb_extract_path_text(p_layout, 'columns', was.key, 'name') new_name)
  WHERE id = p_table.id AND concerns IS NOT NULL;
END
$$;

-- Why a table's hint no longer fits the database, or NULL.
CREATE OR REPLACE FUNCTION postg_realtime.hint_misfit(p_table oid, p_hint jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET quote_all_identifiers = off AS $$
DECLARE
  noticed_columns jsonb := (SELECT layout->'columns' FROM tables
                            WHERE relation = p_table AND layout->>'oid' = p_table::text);
BEGIN
  RETURN (
    SELECT min(CASE
      WHEN concern_type(p_table, key) IS NULL
        THEN format('column %I is gone or has another type', key)
      WHEN noticed_columns IS NOT NULL AND key IS DISTINCT FROM (
        SELECT noticed_columns->(attnum::text)->>'name' FROM pg_attribute
        WHERE attrelid = p_table AND attname = key)
        THEN format('another column has taken the name %I', key)
      ELSE (
        SELECT min(used) || ' was dropped or renamed' FROM (
          SELECT jsonb_array_elements_text(value->'uses')
          EXCEPT
          SELECT (pg_identify_object(catalog, object, part)).identity
          FROM query_references(value->>'query'), LATERAL (
            SELECT 0 UNION ALL
            SELECT attnum FROM pg_attribute
            WHERE catalog = 'pg_class'::regclass AND attrelid = object AND NOT attisdropped
          ) parts(part)) missing(used)) END)
    FROM jsonb_each(p_hint));
END
$$;

-- What is wrong with hints, for `status`.
CREATE OR REPLACE FUNCTION postg_realtime.hint_problems() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT format('the concerns of table %s are not used, since %s; call make_subscribable with the '
                'concerns that you want now', relation, misfit)
  FROM (SELECT relation, concerns FROM tables JOIN pg_class ON oid = relation
        WHERE active AND concerns IS NOT NULL OFFSET 0) hinted,
    hint_misfit(relation, concerns) misfit
  WHERE misfit IS NOT NULL
$$;

-- Whether a table's hint reads that table, directly or by the hints of the tables that it reads.
CREATE OR REPLACE FUNCTION postg_realtime.is_circular_hint(p_table oid, p_role oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    WITH RECURSIVE walk(relation, is_read) AS (
      SELECT p_table, false
      UNION
      SELECT next.relation, true FROM walk JOIN tables t ON t.relation = walk.relation AND active,
        jsonb_each(concerns), tables_in(query_reach(value->>'query', p_role)) next)
    SELECT FROM walk WHERE is_read AND relation = p_table);
END
$$;

-- What a table's hint comes to for a role: `narrowing` has the members `concerns` and
-- `concerns_read_tables` of `describe_reads`, or is NULL if the hint cannot be used. `reach` is all
-- that its queries reach.
CREATE OR REPLACE FUNCTION postg_realtime.judge_hint(
  p_table oid, p_hint jsonb, p_role oid, OUT narrowing jsonb, OUT reach postg_realtime.reached[]
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  usable boolean := hint_misfit(p_table, p_hint) IS NULL;
  name text;
  query text;
  own_reach reached[];
  entries jsonb := '[]';
  reads_tables boolean[];
BEGIN
  FOR name, query IN SELECT key, value->>'query' FROM jsonb_each(p_hint) ORDER BY key LOOP
    own_reach := query_reach(query, p_role);
    reach := reach || own_reach;
    reads_tables := reads_tables || EXISTS (SELECT FROM tables_in(own_reach));
    usable := usable AND may_run_query(query, p_role) AND is_timeless_query(query, own_reach);
    IF usable THEN
      entries := entries || concern_entry(p_table, name, query);
    END IF;
  END LOOP;
  -- Were every entry to wait for a change that concerns it already, nobody could gain a first value.
  IF usable AND (false = ANY (reads_tables) OR NOT is_circular_hint(p_table, p_role)) THEN
    narrowing := jsonb_build_object('concerns', entries,
                                    'concerns_read_tables', true = ANY (reads_tables));
  END IF;
END
$$;
