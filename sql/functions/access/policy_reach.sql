-- What a policy reaches: the functions that it calls, the relations that it reads, and so on through
-- their bodies, definitions and policies.

-- Whether policies restrict what a role reads of a table. NULL stands for any role.
CREATE OR REPLACE FUNCTION postg_realtime.is_under_policies(p_table oid, p_role oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_class WHERE oid = p_table AND relrowsecurity AND (p_role IS NULL
      OR (SELECT NOT (rolsuper OR rolbypassrls) FROM pg_roles WHERE oid = p_role)
        AND (relforcerowsecurity OR NOT pg_has_role(p_role, relowner, 'USAGE'))));
END
$$;

-- The policies that apply to a role's SELECT. NULL stands for any role.
CREATE OR REPLACE FUNCTION postg_realtime.applying_policies(p_table oid, p_role oid)
RETURNS SETOF pg_policy LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF is_under_policies(p_table, p_role) THEN
    RETURN QUERY
    SELECT * FROM pg_policy
    WHERE polrelid = p_table AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS (
      SELECT FROM unnest(polroles) r
      WHERE CASE WHEN r = 0 OR p_role IS NULL THEN true ELSE pg_has_role(p_role, r, 'USAGE') END);
  END IF;
END
$$;

-- The tokens of a body in SQL or PL/pgSQL. Names come as the catalogs hold them. Comments are left
-- out and a string is one empty token, unless `p_read_all` has both read as more of the body.
CREATE OR REPLACE FUNCTION postg_realtime.body_tokens(p_body text, p_read_all boolean)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  comment_start constant text := '/[*](?:[^*]|[*]+[^*/])*';
  tokens text[] := ARRAY(
    SELECT CASE
      WHEN left(token, 1) = '"' THEN replace(substr(left(token, -1), 2), '""', '"')
      WHEN right(token, 1) = '''' THEN ''
      ELSE lower(token COLLATE "C") END
    FROM regexp_matches(p_body COLLATE "C", concat_ws('|',
      CASE WHEN p_read_all THEN $name$"[^"'\n]+"$name$ ELSE concat_ws('|',
        '"(?:[^"]|"")*"', '--[^\n]*', comment_start || '[*]+/',
        $strings$[eE]'(?:[^'\\]|''|\\.)*'|'(?:[^']|'')*'$strings$) END,
      '(?:\w|[^\x01-\x7f])(?:[\w$]|[^\x01-\x7f])*', '[.,()]',
      '(?:[+*<>=~!@#%^&|`?]|-(?!-)|/(?![*]))+'), 'g') part, unnest(part) token
    WHERE left(token, 2) NOT IN ('--', '/*'));
BEGIN
  -- Dollar quotes and nested comments can hold a quote that starts no string.
  IF NOT p_read_all AND p_body ~ ('[$](?:[[:alpha:]_]\w*)?[$]|' || comment_start || '/[*]') THEN
    RETURN tokens || postg_realtime.body_tokens(p_body, true);
  END IF;
  RETURN tokens;
END
$$;

-- Whether a function may run SQL that its definition does not show.
CREATE OR REPLACE FUNCTION postg_realtime.runs_unseen_sql(p_function pg_proc) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  language name := (SELECT lanname FROM pg_language WHERE oid = p_function.prolang);
BEGIN
  RETURN CASE
    WHEN language = 'sql' THEN false
    WHEN language = 'plpgsql' THEN p_function.prosrc ~* 'execute'
      AND 'execute' = ANY (body_tokens(p_function.prosrc, false))
    -- Compiled functions do not read tables, but for those that are given a query or a table.
    WHEN language IN ('c', 'internal') THEN p_function.proname
      ~ '_to_xml|^(?:dblink|crosstab|connectby|xpath_table|ts_stat$|ts_rewrite$)'
    ELSE p_function.provolatile <> 'i' END;
END
$$;

-- The functions and relations that a function may use, with `p_schemas` as the search_path. A body
-- that is text is not parsed, so this has all that its words could name, and every overload.
CREATE OR REPLACE FUNCTION postg_realtime.function_references(p_function pg_proc, p_schemas oid[])
RETURNS TABLE (catalog regclass, object oid) LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  tokens text[];
BEGIN
  RETURN QUERY
  SELECT * FROM tree_references(concat(p_function.prosqlbody, p_function.proargdefaults))
  UNION ALL
  SELECT refclassid::regclass, refobjid FROM pg_depend
  WHERE p_function.prokind = 'a' AND classid = 'pg_proc'::regclass AND objid = p_function.oid
    AND refclassid = 'pg_proc'::regclass;
  IF (SELECT lanname IN ('c', 'internal') FROM pg_language WHERE oid = p_function.prolang) THEN
    RETURN;
  END IF;

  tokens := body_tokens(p_function.prosrc, false);
  IF runs_unseen_sql(p_function) THEN
    tokens := tokens || body_tokens(p_function.prosrc, true);
  END IF;
  RETURN QUERY
  WITH words AS MATERIALIZED (
    SELECT DISTINCT tokens[i]::name AS word, tokens[i + 1] = '(' AS is_called,
      tokens[CASE tokens[i - 1] WHEN '.' THEN i - 3 ELSE i - 1 END]
        IN ('from', 'join', 'only', 'table', 'using', 'update', 'into', ',', '(', '.')
        AND tokens[i + 1] IS DISTINCT FROM '.' AS may_be_relation,
      tokens[i - 1] = '.' AS may_be_field,
      CASE tokens[i - 1] WHEN '.' THEN ARRAY(
        SELECT oid FROM pg_namespace WHERE nspname = tokens[i - 2]::name) ELSE p_schemas END AS schemas
    FROM generate_subscripts(tokens, 1) i WHERE tokens[i] NOT IN ('', '.', ',', '(', ')'))
  SELECT found.* FROM words, LATERAL (
    SELECT 'pg_class'::regclass, oid FROM pg_class
    WHERE may_be_relation AND relname = word AND relnamespace = ANY (schemas)
      AND relkind IN ('r', 'p', 'v', 'm', 'f')
    UNION ALL
    SELECT 'pg_proc'::regclass, oid FROM pg_proc
    WHERE is_called AND proname = word AND pronamespace = ANY (schemas)
    UNION ALL
    -- A function of a row can be called as if it were a column.
    SELECT 'pg_proc'::regclass, oid FROM pg_proc
    WHERE may_be_field AND proname = word AND pronamespace = ANY (p_schemas) AND oid >= 16384
      AND (SELECT typtype IN ('c', 'p') FROM pg_type WHERE oid = proargtypes[0])
    UNION ALL
    SELECT 'pg_proc'::regclass, oprcode::oid FROM pg_operator
    WHERE oprname = word AND oprnamespace = ANY (schemas) AND oid >= 16384
      AND (SELECT probin IS NULL FROM pg_proc WHERE oid = oprcode)
    OFFSET 0) found;
END
$$;

-- The search_path inside a function that runs as `p_runner` (NULL: any role), and is called with
-- `p_schemas`.
CREATE OR REPLACE FUNCTION postg_realtime.function_schemas(p_function pg_proc, p_runner oid,
                                                           p_schemas oid[])
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  runner name := pg_get_userbyid(coalesce(p_runner, p_function.proowner));
BEGIN
  RETURN coalesce(
    (SELECT path_schemas(substr(setting, length('search_path=') + 1), runner)
     FROM unnest(p_function.proconfig) setting WHERE starts_with(setting, 'search_path=')),
    -- The caller's path may have "$user".
    p_schemas || ARRAY(SELECT oid FROM pg_namespace WHERE nspname = runner AND oid <> ALL (p_schemas)));
END
$$;

-- All that a tree reaches when `p_role` (NULL: any) runs it with `p_schemas` as the search_path. An
-- object comes once for each way in which it is reached.
CREATE OR REPLACE FUNCTION postg_realtime.reached_objects(p_tree text, p_role oid, p_schemas oid[])
RETURNS SETOF postg_realtime.reached LANGUAGE plpgsql STABLE ROWS 10
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY
  WITH RECURSIVE walk(catalog, object, runner, reader, schemas, named_by, behind_policy,
                      behind_function) AS (
    SELECT catalog, object, p_role, p_role, p_schemas, 'tree', false, false
    FROM tree_references(p_tree)
    UNION
    SELECT next.* FROM walk r, LATERAL (
      SELECT used.*, inside.runner, inside.runner, path, 'function', r.behind_policy, true
      FROM pg_proc f,
        LATERAL (SELECT CASE WHEN prosecdef THEN proowner ELSE r.runner END) inside(runner),
        function_schemas(f, inside.runner, r.schemas) path, function_references(f, path) used
      WHERE r.catalog = 'pg_proc'::regclass AND r.object >= 16384 AND f.oid = r.object
      UNION ALL
      SELECT used.*, r.runner, CASE WHEN EXISTS (
          SELECT FROM pg_options_to_table(reloptions)
          WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
        THEN r.runner ELSE relowner END, r.schemas, 'view', r.behind_policy, r.behind_function
      FROM pg_class c JOIN pg_rewrite ON ev_class = c.oid AND ev_type = '1',
        tree_references(ev_action::text) used
      WHERE r.catalog = 'pg_class'::regclass AND r.object >= 16384 AND c.oid = r.object
        AND relkind = 'v' AND used.object <> c.oid
      UNION ALL
      SELECT used.*, r.runner, r.reader, r.schemas, 'policy', true, r.behind_function
      FROM applying_policies(r.object, r.reader) p, tree_references(p.polqual::text) used
      WHERE r.catalog = 'pg_class'::regclass) next)
  SELECT * FROM walk WHERE object <> 0;
END
$$;

-- The `reached_objects` of a tree.
--   definition  all of the object that could change which rows a policy passes
--   unseen      whether it may run SQL that cannot be followed
-- Definer functions and views change whose policies apply, so an object can come more than once.
CREATE OR REPLACE FUNCTION postg_realtime.tree_reach(p_tree text, p_role oid, p_schemas oid[])
RETURNS TABLE (catalog regclass, object oid, reader oid, definition text, unseen boolean)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  SELECT r.catalog, r.object, r.reader, described.*
  FROM (SELECT DISTINCT catalog, object, reader
        FROM reached_objects(p_tree, p_role, p_schemas)) r, LATERAL (
    SELECT CASE WHEN f.oid >= 16384 THEN concat_ws('/',
             proname, proargtypes, proargnames, prolang, prosrc, probin, proisstrict, proconfig,
             tree_meaning(concat(prosqlbody, proargdefaults)), CASE WHEN prosecdef THEN proowner END,
             (SELECT a::text FROM pg_aggregate a WHERE prokind = 'a' AND aggfnoid = f.oid)) END,
           runs_unseen_sql(f)
    FROM pg_proc f WHERE r.catalog = 'pg_proc'::regclass AND f.oid = r.object
    UNION ALL
    SELECT concat_ws('/', c.oid, is_under_policies(c.oid, r.reader),
             (SELECT tree_meaning(ev_action::text) FROM pg_rewrite
              WHERE ev_class = c.oid AND ev_type = '1'),
             ARRAY(SELECT concat(polpermissive, tree_meaning(polqual::text))
                   FROM applying_policies(c.oid, r.reader) ORDER BY 1)), false
    FROM pg_class c WHERE r.catalog = 'pg_class'::regclass AND c.oid = r.object) described;
END
$$;

-- The fields of those nodes of a policy that are given a part of the row: calls with it among their
-- arguments, and all of any subquery that refers to it.
CREATE OR REPLACE FUNCTION postg_realtime.row_dependent_part(p_tree text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN (
    WITH nodes AS MATERIALIZED (SELECT * FROM tree_nodes(p_tree)),
    dependent AS (
      SELECT id, CASE kind WHEN 'QUERY' THEN last ELSE id END AS last FROM nodes n
      WHERE EXISTS (
        SELECT FROM nodes v WHERE v.kind = 'VAR' AND v.id BETWEEN n.id AND n.last
          AND node_field(v.fields, 'varlevelsup')::integer = v.level))
    SELECT string_agg(fields, '') FROM nodes n
    WHERE EXISTS (SELECT FROM dependent d WHERE n.id BETWEEN d.id AND d.last));
END
$$;
