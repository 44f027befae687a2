-- A source is a subscribable table, or a view, that a live query selects from.

-- The source that `p_name` means under `p_search_path`. Raises and writes as `find_subscribable`.
CREATE OR REPLACE FUNCTION postg_realtime.find_source(p_name text, p_search_path name[])
RETURNS oid LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  relation pg_class := find_relation(p_name, p_search_path);
BEGIN
  IF NOT is_users_view(relation) THEN
    PERFORM subscribable_id(relation.oid);
  END IF;
  RETURN relation.oid;
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.column_names(p_table oid, p_numbers smallint[])
RETURNS text[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(
    SELECT attname FROM unnest(p_numbers) WITH ORDINALITY k(number, place)
    JOIN pg_attribute ON attrelid = p_table AND attnum = number ORDER BY place);
END
$$;

-- The lists of columns in which no two rows are ever equal, with the primary key first.
CREATE OR REPLACE FUNCTION postg_realtime.unique_keys(p_table oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN to_jsonb(ARRAY(
    SELECT to_jsonb(column_names(p_table, numbers))
    FROM pg_index, LATERAL (SELECT (indkey::smallint[])[:indnkeyatts - 1]) key(numbers)
    WHERE indrelid = p_table AND indisunique AND indisvalid AND indimmediate AND NOT indisexclusion
      AND indpred IS NULL AND indexprs IS NULL
      -- An index under another collation can tell apart what the column's own takes for equal.
      AND NOT EXISTS (
        SELECT FROM unnest(numbers, indcollation::oid[]) k(number, sorting)
        JOIN pg_attribute ON attrelid = p_table AND attnum = number
        JOIN pg_collation own ON own.oid = attcollation
        WHERE sorting <> attcollation AND NOT collisdeterministic)
    GROUP BY numbers ORDER BY bool_or(indisprimary) DESC, numbers));
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.foreign_keys(p_table oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN to_jsonb(ARRAY(
    SELECT jsonb_build_object('table', confrelid::bigint, 'columns', column_names(p_table, conkey),
                              'references', column_names(confrelid, confkey))
    FROM pg_constraint c
    -- Postgres adds a constraint for each partition of the referenced table.
    WHERE conrelid = p_table AND contype = 'f' AND NOT EXISTS (
      SELECT FROM pg_constraint WHERE oid = c.conparentid AND conrelid = p_table)
    GROUP BY conkey, confrelid, confkey ORDER BY conkey, confrelid, confkey));
END
$$;

-- The columns of a row that a role's policies judge it by. NULL if they take the whole row or a
-- system column.
CREATE OR REPLACE FUNCTION postg_realtime.policy_columns(p_table oid, p_role oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  numbers smallint[] := ARRAY(
    SELECT DISTINCT node_field(fields, 'varattno')::smallint
    FROM applying_policies(p_table, p_role), tree_nodes(polqual::text)
    WHERE kind = 'VAR' AND node_field(fields, 'varlevelsup')::integer = level ORDER BY 1);
BEGIN
  RETURN CASE WHEN 0 < ALL (numbers) THEN column_names(p_table, numbers) END;
END
$$;

-- A source as one role may see it. `p_observed` are relations that a query on it was seen to lock.
-- What `p_where_sql` reaches counts as read too.
-- Refuses as `describe_table` does, and otherwise adds to `describe_relation`:
--   table_id              NULL for a view
--   unique_keys, foreign_keys, policy_columns  as from those functions
--   obstacle              why the table's own changes are not all in the log, or NULL
--   row_security          whether policies apply to the role
--   timeless              whether a row's visibility is sure to depend only on the role, the
--                         settings, its `policy_columns` and the contents of `reads`
--   plans_last            whether a plan made for one identity is right for the role's others, later
--   unseen                whether SQL may run that the catalogs do not show
--   reads                 see `describe_reads`
--   relations, functions  all that it reaches or was observed to, for `live_fingerprint`
--   fingerprint           their `live_fingerprint` for this role
CREATE OR REPLACE FUNCTION postg_realtime.describe_source(p_relation oid, p_role name,
                                                          p_observed oid[], p_where_sql text DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '10ms'
SET quote_all_identifiers = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  t tables;
  subscriber oid := (SELECT oid FROM pg_roles WHERE rolname = p_role);
  described jsonb;
  found_reach record;
  found_reads record;
  relations oid[];
  functions oid[];
BEGIN
  SELECT * INTO t FROM tables WHERE relation = p_relation;
  described := describe_relation(p_relation, t, p_role);
  IF described ?| '{ended,denied}' THEN
    RETURN described;
  END IF;

  found_reach := source_reach(p_relation, subscriber, p_observed, p_where_sql);
  found_reads := describe_reads(p_relation, found_reach.reach, subscriber, found_reach.unseen);
  relations := ARRAY(
    SELECT unnest(table_tree(relation))
    FROM unnest(objects_in(found_reads.reach, 'pg_class') || found_reads.read_tables || p_relation) relation
    UNION SELECT unnest(p_observed) ORDER BY 1);
  functions := objects_in(found_reads.reach, 'pg_proc');
  described := described || jsonb_build_object(
    'table_id', t.id,
    'unique_keys', unique_keys(p_relation),
    'foreign_keys', foreign_keys(p_relation),
    'obstacle', CASE WHEN t.active THEN logging_obstacle(p_relation, false) END,
    'row_security', is_under_policies(p_relation, subscriber),
    'policy_columns', policy_columns(p_relation, subscriber),
    'timeless', NOT found_reach.unseen AND is_timeless(found_reach.whole)
      AND (p_where_sql IS NULL OR is_timeless_body(p_where_sql, device_schemas())),
    'unseen', found_reach.unseen,
    'reads', found_reads.reads,
    'relations', relations::bigint[],
    'functions', functions::bigint[],
    'fingerprint', live_fingerprint(relations, functions, ARRAY[p_role]));
  -- The planner calls an immutable function once, even one that was declared so but reads settings.
  described := described || jsonb_build_object('plans_last', (described->'timeless')::boolean AND NOT EXISTS (
    SELECT FROM pg_proc
    WHERE oid = ANY (functions) AND oid >= 16384 AND provolatile = 'i' AND probin IS NULL));
  -- The right to subscribe is not read by the snapshot, so the fingerprint may already be that of a
  -- role that has lost it.
  RETURN coalesce((SELECT access_denial(c, p_role) FROM pg_class c WHERE oid = p_relation), described);
EXCEPTION WHEN lock_not_available THEN
  RETURN '{"busy": true}';
END
$$;
