-- The tables that a SELECT on a source reads, and whether the log has all of their changes.

-- The relations ('pg_class') or functions ('pg_proc') among what is reached.
CREATE OR REPLACE FUNCTION postg_realtime.objects_in(p_reach postg_realtime.reached[],
                                                     p_catalog regclass)
RETURNS oid[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT DISTINCT object FROM unnest(p_reach) WHERE catalog = p_catalog ORDER BY 1);
END
$$;

-- As much of a tree as `tree_references` needs to find this object in it.
CREATE OR REPLACE FUNCTION postg_realtime.tree_naming(p_catalog regclass, p_object oid) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE p_catalog WHEN 'pg_catalog.pg_class'::pg_catalog.regclass THEN ' :relid '
         ELSE ' :funcid ' END || p_object::pg_catalog.text
$$;

-- The functions and relations that some SQL may name, with `p_schemas` as the search_path.
CREATE OR REPLACE FUNCTION postg_realtime.text_references(p_sql text, p_schemas oid[])
RETURNS TABLE (catalog regclass, object oid) LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  as_function pg_proc;
BEGIN
  as_function.prolang := (SELECT oid FROM pg_language WHERE lanname = 'sql');
  as_function.prosrc := p_sql;
  RETURN QUERY SELECT * FROM function_references(as_function, p_schemas);
END
$$;

-- What a role's SELECT on a source reaches, with `p_where_sql` unless that is NULL.
--   whole   all of it, with the source
--   reach   the same, but with the source only where something else may read it
--   unseen  whether it may run SQL that the catalogs do not show
-- `behind_policy` is true only for what cannot affect the source's rows in any other way.
CREATE OR REPLACE FUNCTION postg_realtime.source_reach(
  p_source oid, p_role oid, p_observed oid[], p_where_sql text,
  OUT whole postg_realtime.reached[], OUT reach postg_realtime.reached[], OUT unseen boolean
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  path oid[] := device_schemas();
  is_view boolean := (SELECT relkind = 'v' FROM pg_class WHERE oid = p_source);
  unexplained text;
  of_where_sql reached[] := '{}';
BEGIN
  IF p_where_sql IS NOT NULL THEN
    of_where_sql := ARRAY(
      SELECT (catalog, object, runner, reader, schemas, named_by, false, behind_function)::reached
      FROM reached_objects((SELECT string_agg(tree_naming(catalog, object), '')
                            FROM text_references(p_where_sql, path)), p_role, path));
  END IF;
  whole := of_where_sql
    || ARRAY(SELECT r FROM reached_objects(tree_naming('pg_class', p_source), p_role, path) r);
  -- Any transaction of a device also locks indexes, catalogs and the log.
  SELECT string_agg(tree_naming('pg_class', oid), '') INTO unexplained FROM pg_class
  WHERE oid = ANY (p_observed) AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f')
    AND relnamespace <> 'postg_realtime'::regnamespace
    AND oid NOT IN (SELECT unnest(table_tree(known)) FROM unnest(objects_in(whole, 'pg_class')) known);
  whole := whole || ARRAY(SELECT r FROM reached_objects(unexplained, p_role, path) r);
  unseen := unexplained IS NOT NULL OR EXISTS (
    SELECT FROM pg_proc f WHERE oid = ANY (objects_in(whole, 'pg_proc')) AND runs_unseen_sql(f));

  -- Unseen SQL may read again what is locked anyway, the source included, and no lock shows that.
  reach := of_where_sql || ARRAY(
    SELECT (catalog, object, runner, reader, schemas, named_by,
            NOT is_view AND p_where_sql IS NULL OR (behind_policy OR NOT is_view) AND NOT unseen,
            behind_function)::reached
    FROM unnest(whole)
    WHERE (object, named_by) <> (p_source, 'tree')
      OR unseen AND (p_where_sql IS NOT NULL OR is_under_policies(p_source, p_role)));
END
$$;

-- The table under whose id a relation's changes are logged, or would best be: for a partition, the
-- highest subscribable table that it is part of, or else the root.
CREATE OR REPLACE FUNCTION postg_realtime.logged_as(p_relation oid) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN coalesce((
    SELECT relid FROM pg_partition_ancestors(p_relation) WITH ORDINALITY ancestors(relid, height)
    LEFT JOIN tables ON relation = relid
    ORDER BY active IS TRUE DESC, height DESC LIMIT 1)::oid, p_relation);
END
$$;

-- Why some changes of a relation's rows are not in the log, and what cures that. NULL if all are.
-- With `p_every_column`, a list of captured columns is an obstacle too.
CREATE OR REPLACE FUNCTION postg_realtime.logging_obstacle(p_relation regclass,
                                                           p_every_column boolean)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  incurable text := capture_obstacle(p_relation);
  t tables;
BEGIN
  IF incurable IS NOT NULL THEN
    RETURN incurable;
  END IF;
  SELECT * INTO t FROM tables WHERE relation = p_relation AND active;
  RETURN CASE
    WHEN t.id IS NULL THEN 'it is not subscribable'
    WHEN t.row_filter IS NOT NULL THEN 'it has a row_filter, so only some of its rows are captured'
    WHEN t.columns IS NOT NULL AND p_every_column THEN 'only some of its columns are captured'
    WHEN has_disabled_triggers(t) THEN 'its triggers are disabled'
    WHEN lost_capture(t) IS NOT NULL THEN 'one of its triggers was dropped or renamed'
  END || format('; run SELECT postg_realtime.make_subscribable(%s)', concat_ws(', ',
    quote_literal(p_relation),
    CASE WHEN NOT p_every_column THEN 'columns => ' || quote_literal(t.columns) END,
    CASE WHEN t.capture_replicated THEN 'capture_replicated => true' END,
    CASE WHEN NOT t.check_rls THEN 'check_rls => false' END,
    'concerns => ' || quote_literal(hint_queries(t.concerns)),
    'context => ' || quote_literal(t.context)));
END
$$;

-- The tables among what is reached, with the relations by which each is read.
CREATE OR REPLACE FUNCTION postg_realtime.tables_in(p_reach postg_realtime.reached[])
RETURNS TABLE (relation oid, read_as oid[], only_behind_policy boolean)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT logged_as(object), array_agg(DISTINCT object), bool_and(behind_policy) FROM unnest(p_reach)
  WHERE catalog = 'pg_class'::regclass
    AND (SELECT relkind <> 'v' OR oid < 16384 FROM pg_class WHERE oid = object)
  GROUP BY 1;
END
$$;

-- `reads` has an object for each table in `p_reach`, and for each that their hints read:
--   name, table_id        the latter NULL unless it is subscribable
--   through               'policy' if only a policy reads it, and otherwise 'view' or 'where_sql'
--   obstacle              as from `logging_obstacle`
--   concerns              empty, or such that a change of the table can alter access only for those
--                         identities for which some entry yields the row's old or new value
--   concerns_read_tables  whether what they yield can change with the contents of tables
-- `read_tables` are the same tables, and `reach` is `p_reach` with all that their concerns use.
CREATE OR REPLACE FUNCTION postg_realtime.describe_reads(
  p_source oid, p_reach postg_realtime.reached[], p_role oid, p_unseen boolean,
  OUT reads jsonb, OUT read_tables oid[], OUT reach postg_realtime.reached[]
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  hinted jsonb := '{}';
  read record;
  judged record;
  id_in_log integer;
BEGIN
  reach := p_reach;
  LOOP
    SELECT r.relation, t.concerns INTO read
    FROM tables_in(p_reach) r JOIN tables t ON t.relation = r.relation
    WHERE only_behind_policy AND active AND concerns IS NOT NULL AND NOT hinted ? r.relation::text
    LIMIT 1;
    EXIT WHEN NOT FOUND;
    judged := judge_hint(read.relation, read.concerns, p_role);
    hinted := hinted || jsonb_build_object(read.relation, judged.narrowing);
    reach := reach || judged.reach;
    IF judged.narrowing IS NOT NULL THEN
      p_reach := p_reach || judged.reach;
    END IF;
  END LOOP;

  reads := '[]';
  read_tables := '{}';
  FOR read IN
    SELECT r.*, format('%s.%I', relnamespace::regnamespace, relname) AS name
    FROM tables_in(p_reach) r JOIN pg_class ON oid = relation ORDER BY name
  LOOP
    id_in_log := (SELECT id FROM tables WHERE relation = read.relation AND active);
    read_tables := read_tables || read.relation;
    reads := reads || (jsonb_build_object(
      'name', read.name,
      'table_id', id_in_log,
      'through', CASE WHEN read.only_behind_policy THEN 'policy'
        WHEN (SELECT relkind = 'v' FROM pg_class WHERE oid = p_source) THEN 'view' ELSE 'where_sql' END,
      'obstacle', logging_obstacle(read.relation, true),
      'concerns', '[]'::jsonb,
      'concerns_read_tables', false) || coalesce(CASE
        WHEN hinted ? read.relation::text THEN nullif(hinted->(read.relation::text), 'null')
        WHEN read.only_behind_policy AND NOT p_unseen
          THEN derive_concerns(p_source, read.relation, read.read_as, p_reach, p_role) END, '{}'));
  END LOOP;
END
$$;
