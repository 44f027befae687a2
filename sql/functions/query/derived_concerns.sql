-- Finds a table's concerns without a hint, from policies such as
--   org_id IN (SELECT org_id FROM memberships WHERE user_id = auth.uid())
-- Postgres cannot print a part of a tree, so the usual kinds of node are printed here.

-- The SQL of a CONST node, or NULL if its type is not one of the few that are known. A tree holds
-- the value's bytes as they are in memory.
CREATE OR REPLACE FUNCTION postg_realtime.constant_sql(p_fields text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  type regtype := node_type(p_fields);
  bytes text[] := ARRAY(
    SELECT lpad(to_hex(byte::integer & 255), 2, '0')
    FROM string_to_table(substring(p_fields FROM ':constvalue [0-9]+ \[ (.*) \]'), ' ') byte);
  -- A built-in default of `true` shows the order of bytes.
  is_little_endian boolean := (
    SELECT strpos(proargdefaults::text, '[ 1 0') > 0 FROM pg_proc
    WHERE oid = 'jsonb_set(jsonb, text[], jsonb, boolean)'::regprocedure);
  number bigint;
  literal text;
BEGIN
  IF node_field(p_fields, 'constisnull') = 'true' THEN
    RETURN format('NULL::%s', format_type(type, -1));
  ELSIF node_field(p_fields, 'constbyval') = 'true' AND cardinality(bytes) = 8 THEN
    number := (SELECT 'x' || string_agg(byte, '' ORDER BY CASE WHEN is_little_endian THEN -n ELSE n END)
               FROM unnest(bytes) WITH ORDINALITY b(byte, n))::bit(64)::bigint;
  END IF;
  literal := CASE
    WHEN type IN ('text'::regtype, 'varchar'::regtype)
      THEN convert_from(decode(array_to_string(bytes[5:], ''), 'hex'), 'UTF8')
    WHEN type = 'uuid'::regtype THEN array_to_string(bytes, '')
    WHEN type IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'bool'::regtype) THEN number::text
    ELSE (SELECT enumlabel FROM pg_enum WHERE enumtypid = type AND oid::bigint = number) END;
  RETURN quote_literal(literal) || '::' || format_type(type, -1);
END
$$;

-- The SQL of the expression at node `p_id` of a tree, given as a JSON array of its `tree_nodes`.
-- NULL if it uses a row, or has a kind of node that is not known here.
CREATE OR REPLACE FUNCTION postg_realtime.expression_sql(p_nodes jsonb, p_id integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  kind text := p_nodes->(p_id - 1)->>'kind';
  fields text := p_nodes->(p_id - 1)->>'fields';
  children integer[] := ARRAY(
    SELECT id FROM generate_series(p_id + 1, (p_nodes->(p_id - 1)->>'last')::integer) id
    WHERE (p_nodes->(id - 1)->>'parent')::integer = p_id);
  parts text[] := ARRAY(SELECT expression_sql(p_nodes, child) FROM unnest(children) child);
  list text := array_to_string(parts, ', ');
BEGIN
  IF array_position(parts, NULL) IS NOT NULL THEN
    RETURN NULL;
  END IF;
  RETURN CASE
    WHEN kind = 'CONST' THEN constant_sql(fields)
    -- Text names a function less exactly than a tree does, so it must have no overloads of a user's.
    WHEN kind = 'FUNCEXPR' AND node_field(fields, 'funcvariadic') = 'false' THEN (
      SELECT format('%s.%I(%s)', pronamespace::regnamespace, proname, list) FROM pg_proc f
      WHERE oid = node_field(fields, 'funcid')::oid AND NOT proretset AND NOT EXISTS (
        SELECT FROM pg_proc WHERE proname = f.proname AND pronamespace = f.pronamespace
          AND oid <> f.oid AND oid >= 16384))
    WHEN kind = 'OPEXPR' AND cardinality(parts) = 2 THEN (
      SELECT format('(%s OPERATOR(%s.%s) %s)', parts[1], oprnamespace::regnamespace, oprname, parts[2])
      FROM pg_operator WHERE oid = node_field(fields, 'opno')::oid AND oid < 16384)
    WHEN kind IN ('COERCEVIAIO', 'RELABELTYPE')
      THEN format('(%s)::%s', list, format_type(node_type(fields), -1))
    WHEN kind = 'NULLIFEXPR' AND node_field(fields, 'opno')::oid < 16384 THEN format('NULLIF(%s)', list)
    WHEN kind IN ('COALESCEEXPR', 'COALESCE') THEN format('COALESCE(%s)', list)
    WHEN kind = 'SQLVALUEFUNCTION' AND node_field(fields, 'op') IN ('9', '10', '11') THEN 'CURRENT_USER'
    -- The nodes of "(SELECT expression)". Any other clause would add a node.
    WHEN kind = 'SUBLINK' AND node_field(fields, 'subLinkType') = '4' THEN list
    WHEN kind = 'QUERY' AND parts[1] = '' AND cardinality(parts) = 2 THEN parts[2]
    WHEN kind = 'FROMEXPR' AND parts = '{}' THEN ''
    WHEN kind = 'TARGETENTRY' THEN list
  END;
END
$$;

-- For each place where a policy's tree reads one of `p_relations`: the conditions "column = value"
-- that any row read there must meet to matter, or one row of NULLs if there are none.
CREATE OR REPLACE FUNCTION postg_realtime.required_equalities(p_tree text, p_relations oid[])
RETURNS TABLE (read_at integer, column_name text, value_sql text, is_constant boolean)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY
  WITH RECURSIVE nodes AS MATERIALIZED (SELECT * FROM tree_nodes(p_tree)),
  reads AS (
    SELECT * FROM (
      SELECT id, parent AS query, node_field(fields, 'relid')::oid AS relation,
             row_number() OVER (PARTITION BY parent ORDER BY id) AS number
      FROM nodes WHERE place = 'rtable') entries
    WHERE relation = ANY (p_relations)),
  -- From each query down through its inner joins, its WHERE and their ANDs.
  required(query, id, kind, fields) AS (
    SELECT parent, id, kind, fields FROM nodes WHERE place = 'jointree'
    UNION ALL
    SELECT query, n.id, n.kind, n.fields FROM required r JOIN nodes n ON n.parent = r.id
    WHERE r.kind = 'FROMEXPR' OR r.kind = 'JOINEXPR' AND node_field(r.fields, 'jointype') = '0'
      OR r.kind = 'BOOLEXPR' AND node_field(r.fields, 'boolop') = 'and'),
  equalities AS (
    SELECT query, node_field(var.fields, 'varno')::integer AS number,
           node_field(var.fields, 'varattno')::integer AS attribute, other.id AS value,
           other.kind = 'CONST' AS is_constant
    FROM required r JOIN nodes side ON side.parent = r.id
    JOIN nodes var ON var.id = side.id + (side.kind = 'RELABELTYPE')::integer AND var.kind = 'VAR'
    JOIN nodes other ON other.parent = r.id AND other.id <> side.id
    WHERE r.kind = 'OPEXPR' AND node_field(var.fields, 'varlevelsup') = '0'
      AND (SELECT oid < 16384 AND proname ~ '^(?:(?:int[248]{1,2}|text|bool|uuid_|date_|enum_)eq|texteqname|nameeqtext)$'
           FROM pg_proc WHERE oid = node_field(r.fields, 'opfuncid')::oid)
      AND NOT EXISTS (SELECT FROM pg_collation
                      WHERE oid = node_field(r.fields, 'inputcollid')::oid AND NOT collisdeterministic))
  SELECT reads.id, attname::text COLLATE "default",
         CASE WHEN value IS NOT NULL
           THEN expression_sql((SELECT jsonb_agg(n ORDER BY id) FROM nodes n), value) END,
         e.is_constant
  FROM reads LEFT JOIN equalities e USING (query, number)
  LEFT JOIN pg_attribute ON attrelid = relation AND attnum = attribute;
END
$$;

-- Whether a function may leave the settings other than it found them.
CREATE OR REPLACE FUNCTION postg_realtime.may_change_settings(p_function pg_proc) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN p_function.proname = 'set_config' OR p_function.oid >= 16384 AND p_function.provolatile = 'v'
    AND body_tokens(p_function.prosrc, false) && '{set, reset}';
END
$$;

-- The members `concerns` and `concerns_read_tables` of `describe_reads` for a table that is read as
-- `p_read_as`. NULL unless every read of it is in a policy's own subquery, and requires a column to
-- equal a value that depends on the identity alone.
CREATE OR REPLACE FUNCTION postg_realtime.derive_concerns(
  p_source oid, p_table oid, p_read_as oid[], p_reach postg_realtime.reached[], p_role oid
) RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  -- Within a function, the role and the settings may be other than the subscriber's.
  IF EXISTS (SELECT FROM unnest(p_reach) WHERE catalog = 'pg_class'::regclass
               AND object = ANY (p_read_as) AND (named_by <> 'policy' OR behind_function))
      OR EXISTS (SELECT FROM pg_proc f
                 WHERE oid = ANY (objects_in(p_reach, 'pg_proc')) AND may_change_settings(f)) THEN
    RETURN NULL;
  END IF;
  RETURN (
    WITH trees(tree) AS (
      SELECT polqual::text FROM applying_policies(p_source, p_role)
      UNION
      SELECT polqual::text FROM unnest(p_reach), applying_policies(object, reader)
      WHERE catalog = 'pg_class'::regclass),
    candidates AS MATERIALIZED (
      SELECT tree, e.*, CASE
        WHEN query IS NULL OR concern_type(p_table, column_name) IS NULL THEN NULL
        WHEN may_run_query(query, p_role) AND (
          SELECT objects_in(reach, 'pg_class') = '{}' AND is_timeless_query(query, reach)
          FROM query_reach(query, p_role) reach)
        THEN concern_entry(p_table, column_name, query) END AS entry
      FROM trees, required_equalities(tree, p_read_as) e, textcat('SELECT ', value_sql) query),
    -- One equality for each read is enough, and a constant tells nobody apart.
    chosen AS (
      SELECT DISTINCT ON (tree, read_at) entry FROM candidates
      ORDER BY tree, read_at, entry IS NULL, is_constant, entry)
    SELECT jsonb_build_object('concerns', jsonb_agg(DISTINCT entry), 'concerns_read_tables', false)
    FROM chosen HAVING every(entry IS NOT NULL));
END
$$;
