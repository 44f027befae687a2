-- SELECT runs a policy's stored tree, but a device runs its text, whose names are looked up again.
-- The text leaves out the schema of what is built in, and some syntax has no place for an operator
-- at all. These functions find where the lookup could then give something else than the tree holds.

CREATE OR REPLACE FUNCTION postg_realtime.type_under_domains(p_type oid) RETURNS oid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  base oid := p_type;
BEGIN
  WHILE base <> 0 LOOP
    p_type := base;
    base := (SELECT typbasetype FROM pg_type WHERE oid = p_type);
  END LOOP;
  RETURN p_type;
END
$$;

-- Each use of a function or operator that a tree's text makes by name.
--   syntax      'call', 'operator', or the construct that implies the operator
--   written_in  the schema that the text gives, or NULL if it leaves that to the search_path
--   parameters  the declared types
--   arguments   the types that the text gives it, with NULL for any that the tree does not say
CREATE OR REPLACE FUNCTION postg_realtime.named_uses(p_tree text)
RETURNS TABLE (syntax text, object oid, name name, home oid, written_in oid, parameters oid[],
               arguments oid[])
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  WITH nodes AS MATERIALIZED (SELECT * FROM tree_nodes(p_tree)),
  uses AS (
    -- A comparison of rows has an operator for each `pair` of columns, and writes only the first.
    SELECT n.id, n.kind, n.fields, o.pair, holder.id AS whole,
      -- Where a kind has two names, the second is that of PostgreSQL 14.
      CASE
        WHEN n.kind = 'DISTINCTEXPR' THEN 'IS DISTINCT FROM'
        WHEN n.kind = 'NULLIFEXPR' THEN 'NULLIF'
        WHEN n.kind IN ('ROWCOMPAREEXPR', 'ROWCOMPARE')
          OR holder.place = 'testexpr' AND holder.id <> n.id
          THEN 'a comparison of rows'
        WHEN holder.place = 'quals' AND node_field(above.fields, 'usingClause') <> '<>'
          THEN 'JOIN USING'
        WHEN n.place = 'expr' AND above.kind IN ('CASEWHEN', 'WHEN') AND EXISTS (
          SELECT FROM nodes WHERE parent = above.parent AND place = 'arg') THEN 'CASE'
        ELSE 'operator' END AS syntax,
      p.oid AS object, oprname AS name, oprnamespace AS home,
      array_remove(ARRAY[oprleft, oprright], 0::oid) AS parameters
    FROM nodes n
    CROSS JOIN unnest(coalesce(node_oids(n.fields, 'opnos'), node_oids(n.fields, 'opno')))
      WITH ORDINALITY o(operator, pair)
    CROSS JOIN LATERAL (SELECT * FROM pg_operator WHERE oid = o.operator OFFSET 0) p
    LEFT JOIN nodes list ON list.id = n.parent AND list.kind = 'BOOLEXPR' AND n.kind = 'OPEXPR'
    CROSS JOIN LATERAL (SELECT coalesce(list.id, n.id), coalesce(list.place, n.place),
                               coalesce(list.parent, n.parent)) holder(id, place, parent)
    LEFT JOIN nodes above ON above.id = holder.parent
    UNION ALL
    SELECT n.id, n.kind, n.fields, 1, n.id, 'call', p.oid, proname, pronamespace,
           (proargtypes::oid[])[:]
    FROM nodes n, LATERAL (
      SELECT * FROM pg_proc WHERE oid = coalesce(
        node_field(n.fields, 'funcid'), node_field(n.fields, 'aggfnoid'),
        node_field(n.fields, 'winfnoid'))::oid OFFSET 0) p
    -- The other formats are casts and SQL's own syntax.
    WHERE n.kind IN ('AGGREF', 'WINDOWFUNC') OR node_field(n.fields, 'funcformat') = '0')
  SELECT syntax, object, name, home,
    nullif(CASE WHEN syntax IN ('call', 'operator') THEN home
                WHEN syntax = 'a comparison of rows'
                  THEN first_value(home) OVER (PARTITION BY whole, syntax ORDER BY id, pair) END,
           'pg_catalog'::regnamespace::oid),
    parameters,
    CASE u.kind WHEN 'AGGREF' THEN node_oids(u.fields, 'aggargtypes') ELSE ARRAY(
      SELECT CASE
        -- The text shows every implicit cast but these.
        WHEN strpos(a.fields, 'format 2 ') > 0 AND (
            syntax = 'JOIN USING' OR a.first_kind IN ('CASETESTEXPR', 'PARAM'))
          THEN node_type(a.first_fields)
        WHEN (SELECT typtype <> 'p' FROM pg_type WHERE oid = parameters[a.number])
          THEN parameters[a.number]
        WHEN u.kind <> 'SCALARARRAYOPEXPR' OR a.number = 1 THEN node_type(a.fields) END
      FROM (
        SELECT fields, first_kind, first_fields, row_number() OVER (ORDER BY id) AS number
        FROM (SELECT a.*, below.kind AS first_kind, below.fields AS first_fields,
                     row_number() OVER (PARTITION BY a.place ORDER BY a.id) AS nth
              FROM nodes a LEFT JOIN nodes below ON below.id = a.id + 1 AND below.parent = a.id
              WHERE a.parent = u.id AND a.place IN ('args', 'largs', 'rargs')) a
        WHERE place = 'args' OR nth = u.pair) a
      ORDER BY a.number) END
  FROM uses u;
END
$$;

-- Whether a function or operator with these parameters might be chosen for these arguments.
CREATE OR REPLACE FUNCTION postg_realtime.may_accept(p_parameters oid[], p_arguments oid[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM unnest(p_parameters, p_arguments) pair(parameter, argument),
      type_under_domains(parameter) wanted, type_under_domains(argument) given
    WHERE wanted <> given AND (SELECT typtype <> 'p' FROM pg_type WHERE oid = wanted)
      AND NOT EXISTS (SELECT FROM pg_cast
                      WHERE castsource = given AND casttarget = wanted AND castcontext = 'i'));
END
$$;

-- A policy's `named_uses`. One is `misread` if, with `p_schemas` as the search_path, its text would
-- not find it, or might find a `rival` instead.
CREATE OR REPLACE FUNCTION postg_realtime.policy_lookups(p_policy oid, p_schemas oid[])
RETURNS TABLE (syntax text, name name, home oid, written_in oid, rival text, misread boolean)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  SELECT u.syntax, u.name, u.home, u.written_in, found.rival,
         found.rival IS NOT NULL OR u.home <> ALL (searched)
  FROM named_uses((SELECT polqual::text FROM pg_policy WHERE oid = p_policy)) u,
    LATERAL (SELECT CASE WHEN written_in IS NULL THEN p_schemas ELSE ARRAY[written_in] END,
                    cardinality(arguments)) lookup(searched, given),
    LATERAL (
      SELECT min(r.label) FROM (
        SELECT oid, oprnamespace, array_remove(ARRAY[oprleft, oprright], 0::oid),
               'operator ' || oid::regoperator
        FROM pg_operator
        WHERE u.syntax <> 'call' AND oprname = u.name AND (oprleft = 0) = (given = 1)
        UNION ALL
        SELECT oid, pronamespace, (proargtypes::oid[])[:], 'function ' || oid::regprocedure
        FROM pg_proc
        WHERE u.syntax = 'call' AND proname = u.name AND given >= pronargs - pronargdefaults
          AND (given <= pronargs OR provariadic <> 0)
      ) r(object, home, parameters, label)
      WHERE r.object <> u.object AND r.home = ANY (searched) AND CASE
        WHEN r.parameters = u.parameters
          THEN array_position(searched, r.home) < array_position(searched, u.home)
        -- What is built in was there when the policy was made, and lost.
        WHEN r.home = 'pg_catalog'::regnamespace AND r.object < 16384 THEN false
        WHEN r.parameters = arguments THEN true
        WHEN r.home = u.home AND r.object < p_policy THEN false
        WHEN r.parameters[:given] = arguments THEN true
        WHEN u.parameters[:given] = arguments THEN false
        WHEN u.parameters[:given] = ARRAY(SELECT type_under_domains(unnest(arguments))) THEN false
        ELSE may_accept(r.parameters, arguments) END) found(rival);
END
$$;

-- Whether a policy tells a domain from its base type, which is how a device reads single columns.
CREATE OR REPLACE FUNCTION postg_realtime.tells_domains_apart(p_tree text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF NOT EXISTS (
    SELECT FROM unnest(string_to_array(p_tree, ' :')) field
    WHERE CASE WHEN starts_with(field, 'vartype ')
      THEN (SELECT typtype = 'd' FROM pg_type WHERE oid = split_part(field, ' ', 2)::oid) END
  ) THEN
    RETURN false;
  END IF;
  RETURN EXISTS (
    SELECT FROM named_uses(p_tree) u
    WHERE EXISTS (SELECT FROM unnest(arguments) type WHERE type <> type_under_domains(type)) AND (
      u.object = 'pg_typeof'::regproc AND syntax = 'call'
      OR u.object >= 16384 AND CASE syntax WHEN 'call' THEN EXISTS (
        SELECT FROM pg_proc WHERE proname = u.name AND pronamespace = home AND oid <> u.object)
      ELSE true END));
END
$$;

-- A cast in a tree that its text would no longer make the same way, since a cast was created or
-- dropped. NULL if there is none.
CREATE OR REPLACE FUNCTION postg_realtime.changed_cast(p_tree text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF p_tree !~ '[{]COERCEVIAIO|:funcformat [12]' THEN
    RETURN NULL;
  END IF;
  RETURN (
    WITH nodes AS MATERIALIZED (SELECT * FROM tree_nodes(p_tree))
    SELECT min('a cast to ' || format_type(node_type(n.fields), NULL))
    FROM nodes n JOIN nodes argument ON argument.id = n.id + 1
    WHERE CASE
      WHEN n.kind = 'COERCEVIAIO' THEN EXISTS (
        SELECT FROM pg_cast WHERE castsource = type_under_domains(node_type(argument.fields))
          AND casttarget = node_type(n.fields) AND castmethod <> 'i')
      WHEN node_field(n.fields, 'funcformat') IN ('1', '2')
        THEN node_field(n.fields, 'funcid')::oid >= 16384
          AND NOT EXISTS (SELECT FROM pg_cast WHERE castfunc = node_field(n.fields, 'funcid')::oid)
      END);
END
$$;
