-- SQL is timeless if, for a fixed role and settings, its result depends only on its arguments and on
-- the rows of the tables that it is seen to read. A device remembers such results, so whatever is
-- not known to be timeless counts as not.

-- Whether text always converts to the same value of a type, and back. A date does not, since the
-- text may be 'now', nor does a regclass, nor a domain whose check may do anything.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_type(p_type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  t pg_type;
BEGIN
  SELECT * INTO t FROM pg_type WHERE oid = p_type;
  RETURN CASE
    WHEN t.oid IS NULL THEN false
    WHEN t.typtype = 'e' OR p_type = 'interval'::regtype THEN true
    WHEN t.typtype = 'd' THEN is_timeless_type(t.typbasetype) AND NOT EXISTS (
      SELECT FROM pg_constraint WHERE contypid = p_type AND NOT uses_only_immutable(conbin::text))
    WHEN t.typtype = 'c' THEN NOT EXISTS (
      SELECT FROM pg_attribute WHERE attrelid = t.typrelid
        AND CASE WHEN attnum > 0 AND NOT attisdropped THEN NOT is_timeless_type(atttypid) END)
    WHEN t.typinput = 'array_in'::regproc THEN is_timeless_type(t.typelem)
    ELSE (SELECT provolatile = 'i' FROM pg_proc WHERE oid = t.typinput) END;
END
$$;

-- Whether a tree is made of nothing but immutable built-in functions.
CREATE OR REPLACE FUNCTION postg_realtime.uses_only_immutable(p_tree text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN coalesce(p_tree, '') !~ '[{](?:SQLVALUEFUNCTION|COERCEVIAIO|COERCETODOMAIN) ' AND NOT EXISTS (
    SELECT FROM tree_references(p_tree)
    WHERE object >= 16384 OR (SELECT provolatile <> 'i' FROM pg_proc WHERE oid = object));
END
$$;

-- Whether a function that is compiled or built in is timeless.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_primitive(p_function pg_proc) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- Those listed are not immutable only because they read settings. But the zone of a time of day
  -- is taken at today's date.
  RETURN p_function.provolatile = 'i'
    OR p_function.provolatile = 's' AND p_function.oid < 16384
      AND 'timetz'::regtype <> ALL (p_function.proargtypes::oid[] || p_function.prorettype)
      AND p_function.proname ~ concat_ws('|',
        '^(?:current_setting|current_user|session_user|current_database',
        'concat|concat_ws|format|textanycat|anytextcat|quote_literal|quote_nullable|array_to_string',
        'length|convert_from|convert_to|to_char|generate_series',
        'to_jsonb?|(?:row|array)_to_json|jsonb?_(?:build_array|build_object|agg|object_agg)',
        'date|timestamp|timestamptz|date_part|date_trunc|extract|timestamptz_(?:pl|mi)_interval',
        '(?:date|timestamp|timestamptz)_(?:eq|ne|lt|le|gt|ge)_(?:date|timestamp|timestamptz))$');
END
$$;

-- Whether a tree is timeless, apart from the functions and relations that it names.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_tree(p_tree text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM tree_nodes(p_tree) WHERE CASE
      -- These five are current_role, current_user, user, session_user and current_catalog.
      WHEN kind = 'SQLVALUEFUNCTION' THEN node_field(fields, 'op')::integer NOT BETWEEN 9 AND 13
      WHEN kind IN ('NEXTVALUEEXPR', 'TABLESAMPLECLAUSE', 'TABLEFUNC', 'JSONEXPR', 'ROWMARKCLAUSE')
        THEN true
      WHEN kind IN ('COERCEVIAIO', 'COERCETODOMAIN') THEN NOT is_timeless_type(node_type(fields))
      -- It names its operators without their functions.
      WHEN kind IN ('ROWCOMPAREEXPR', 'ROWCOMPARE') THEN 16384 <= ANY (node_oids(fields, 'opnos'))
      WHEN kind = 'VAR' AND starts_with(node_field(fields, 'varattno'), '-') THEN true
      -- Such values are printed by looking into the catalogs.
      WHEN kind IN ('VAR', 'CONST', 'PARAM', 'FUNCEXPR', 'RELABELTYPE') THEN (
        SELECT oid < 16384 AND typname ~ '^_?(?:reg|aclitem)' FROM pg_type
        WHERE oid = node_type(fields)) END);
END
$$;

-- Whether a body in SQL or PL/pgSQL is timeless, apart from the functions and relations that it
-- names. It is not parsed, so any word that could mean otherwise is taken to.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_body(p_body text, p_schemas oid[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  tokens text[] := body_tokens(p_body, false);
BEGIN
  -- A literal that means the present, or one that could spell it with escapes or in parts.
  IF p_body ~* $moments$['$][^']*(?<![a-z])(?:now|today|tomorrow|yesterday)(?![a-z])$moments$
      OR p_body ~* $hidden$\me'[^']*\\|\mu&['"]|'\s*(?:--[^\n]*)?\n(?:\s|--[^\n]*\n)*'$hidden$
      OR tokens && '{current_date, current_time, current_timestamp, localtime, localtimestamp, zone,
                     current_schema, system_user, tablesample, xmin, xmax, cmin, cmax, ctid, tableoid,
                     set, reset, show, fetch, locked, rowtype, @@}' THEN
    RETURN false;
  END IF;
  RETURN NOT EXISTS (
    SELECT FROM generate_subscripts(tokens, 1) i, LATERAL (
      SELECT tokens[i]::name, tokens[CASE tokens[i - 1] WHEN '.' THEN i - 3 ELSE i - 1 END],
        CASE tokens[i - 1] WHEN '.' THEN ARRAY(
          SELECT oid FROM pg_namespace WHERE nspname = tokens[i - 2]::name) ELSE p_schemas END
    ) words(word, previous, schemas)
    WHERE word = 'type' AND tokens[i - 1] = '%'
      OR tokens[i + 1] IS DISTINCT FROM '.' AND EXISTS (
        SELECT FROM pg_type WHERE typname = word AND typnamespace = ANY (schemas) AND CASE
          WHEN typtype = 'c' AND previous IN ('from', 'join') THEN false
          ELSE NOT is_timeless_type(oid) OR has_written_cast(oid) END)
      OR EXISTS (
        SELECT FROM pg_operator o JOIN pg_proc f ON f.oid = oprcode
        WHERE oprname = word AND o.oid >= 16384 AND probin IS NOT NULL AND provolatile <> 'i'));
END
$$;

-- Whether a type has a cast, from or to it, that is anything but compiled and immutable. Bodies and
-- `to_json` can run one without naming its function.
CREATE OR REPLACE FUNCTION postg_realtime.has_written_cast(p_type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_cast c JOIN pg_proc f ON f.oid = castfunc JOIN pg_language l ON l.oid = prolang
    WHERE c.oid >= 16384 AND (provolatile <> 'i' OR lanname NOT IN ('c', 'internal'))
      AND (greatest(castsource, casttarget) < 16384
           OR p_type >= 16384 AND reached_types(p_type) && ARRAY[castsource, casttarget]));
END
$$;

-- Whether a function is timeless, apart from the functions and relations that it names.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless_function(p_function pg_proc, p_schemas oid[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  language name := (SELECT lanname FROM pg_language WHERE oid = p_function.prolang);
BEGIN
  IF runs_unseen_sql(p_function) THEN
    RETURN false;
  ELSIF p_function.oid < 16384 THEN
    RETURN is_timeless_primitive(p_function);
  END IF;
  RETURN is_timeless_tree(concat(p_function.prosqlbody, p_function.proargdefaults)) AND CASE
    WHEN language IN ('c', 'internal') THEN is_timeless_primitive(p_function)
    WHEN language NOT IN ('sql', 'plpgsql') THEN false
    -- PL/pgSQL converts by way of text whatever is returned or assigned.
    WHEN language = 'plpgsql' AND EXISTS (
      SELECT FROM unnest(coalesce(p_function.proallargtypes, p_function.proargtypes::oid[])
                         || p_function.prorettype) type
      WHERE NOT is_timeless_type(type) OR (SELECT typtype = 'p' FROM pg_type WHERE oid = type))
      THEN false
    ELSE is_timeless_body(p_function.prosrc, p_schemas)
      AND NOT EXISTS (SELECT FROM unnest(p_function.proconfig) setting
                      WHERE setting ~ '^(?:role|session_authorization)=') END;
END
$$;

-- Whether all that is reached is timeless.
CREATE OR REPLACE FUNCTION postg_realtime.is_timeless(p_reach postg_realtime.reached[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  relations oid[] := objects_in(p_reach, 'pg_class');
  functions oid[] := objects_in(p_reach, 'pg_proc');
BEGIN
  RETURN NOT EXISTS (
      SELECT FROM pg_class WHERE oid = ANY (relations) AND (
        oid < 16384 OR relnamespace = 'postg_realtime'::regnamespace OR relkind IN ('S', 'f')))
    AND NOT EXISTS (
      SELECT FROM (
        SELECT ev_action::text FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class
        WHERE ev_class = ANY (relations) AND ev_type = '1' AND relkind = 'v'
        UNION
        SELECT polqual::text FROM unnest(p_reach), applying_policies(object, reader)
        WHERE catalog = 'pg_class'::regclass OFFSET 0) trees(tree)
      WHERE NOT is_timeless_tree(tree))
    AND NOT EXISTS (
      SELECT FROM (SELECT DISTINCT object, runner, schemas FROM unnest(p_reach)
                   WHERE catalog = 'pg_proc'::regclass) r,
        LATERAL (SELECT f FROM pg_proc f WHERE oid = object OFFSET 0) found
      WHERE NOT is_timeless_function(f, function_schemas(
        f, CASE WHEN (f).prosecdef THEN (f).proowner ELSE runner END, schemas)))
    AND NOT EXISTS (
      SELECT FROM (
        SELECT atttypid FROM pg_attribute WHERE attrelid = ANY (relations) AND attnum > 0
        UNION SELECT reltype FROM pg_class WHERE oid = ANY (relations)
        UNION SELECT unnest(proargtypes::oid[] || prorettype) FROM pg_proc WHERE oid = ANY (functions)
        OFFSET 0) types(type)
      WHERE functions <> '{}' AND has_written_cast(type));
END
$$;
