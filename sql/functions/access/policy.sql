-- The condition that row-level security puts on a role's SELECT, over the table's bare name, with
-- the columns that it reads (NULL: the whole row). No row if none applies. It is as Postgres prints
-- it, unless `p_exact` asks for one that is sure to mean the same to the calling device.
CREATE OR REPLACE FUNCTION postg_realtime.policy_condition(p_table regclass, p_role oid,
                                                           p_exact boolean)
RETURNS TABLE (sql text, columns text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO'
SET intervalstyle = postgres SET extra_float_digits = 1 SET timezone = 'UTC' AS $$
BEGIN
  IF NOT postg_realtime.is_under_policies(p_table, p_role) THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH applying AS MATERIALIZED (
    SELECT oid, polname, polpermissive,
      '(' || CASE WHEN p_exact
        THEN postg_realtime.policy_text(p, (SELECT postg_realtime.device_schemas()))
        ELSE pg_get_expr(polqual, polrelid) END || ')' AS qual,
      strpos(polqual::text, ':varattno 0 ') > 0
        OR p_exact AND postg_realtime.tells_domains_apart(polqual::text) AS whole_row
    FROM postg_realtime.applying_policies(p_table, p_role) p)
  SELECT format('(%s) AND %s',
      coalesce(string_agg(qual, ' OR ' ORDER BY polname) FILTER (WHERE polpermissive), 'false'),
      coalesce(string_agg(qual, ' AND ' ORDER BY polname) FILTER (WHERE NOT polpermissive), 'true')),
    CASE WHEN bool_or(whole_row) IS NOT TRUE THEN ARRAY(
      SELECT DISTINCT attname::text FROM pg_depend
      JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid AND attnum > 0
      WHERE classid = 'pg_policy'::regclass AND objid = ANY (ARRAY(SELECT oid FROM applying))
        AND refclassid = 'pg_class'::regclass AND refobjid = p_table
      ORDER BY 1) END
  FROM applying;
END
$$;

-- What devices of release 1.0 judge by. Any other text would give their subscriptions a gap.
CREATE OR REPLACE FUNCTION postg_realtime.select_policy(p_table regclass, p_role oid)
RETURNS TABLE (sql text, columns text[]) LANGUAGE sql STABLE AS $$
  SELECT * FROM postg_realtime.policy_condition(p_table, p_role, false)
$$;

-- Whether a role's policies may look up the very row that they are asked about.
CREATE OR REPLACE FUNCTION postg_realtime.looks_own_row_up(p_table regclass, p_role oid,
                                                           p_schemas oid[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM tree_reach((SELECT string_agg(row_dependent_part(polqual::text), '')
                            FROM applying_policies(p_table, p_role)), p_role, p_schemas)
    WHERE unseen OR catalog = 'pg_class'::regclass AND object = ANY (table_tree(p_table)));
END
$$;

-- How a device is to judge a table's images for a role, or NULL if no policy applies.
--   exact         the `sql` and `columns` to judge by, as from `policy_condition`
--   sql, columns  as from `select_policy`
--   version       changes with the definition of anything that the policies reach
--   current_only  whether only the current version of a row can be judged, which `exact` then demands
--   has_terms     whether a device may index identities by the values that `exact` compares columns with
--   warning       for the subscriber, or NULL
-- Denies access if the result might not be that of the role's SELECT.
CREATE OR REPLACE FUNCTION postg_realtime.describe_policy(p_table postg_realtime.tables, p_role oid)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  relation regclass := p_table.relation;
  schemas oid[];
  policy record;
  reach record;
  is_current record;
  typed_columns text[];
  current_only boolean := false;
  grants text;
BEGIN
  SELECT * INTO policy FROM policy_condition(relation, p_role, true);
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  PERFORM deny_access(format(
    'policy %I of %s reads a system column, which changes do not carry; use an ordinary column',
    polname, relation))
  FROM applying_policies(relation, p_role)
  WHERE CASE WHEN strpos(polqual::text, ':varattno -') > 0 THEN EXISTS (
    SELECT FROM tree_nodes(polqual::text) WHERE starts_with(node_field(fields, 'varattno'), '-')
      AND node_field(fields, 'varlevelsup')::integer = level) END;

  schemas := device_schemas();
  SELECT md5(coalesce(string_agg(DISTINCT md5(definition), '' ORDER BY md5(definition)), '')) AS version,
         bool_or(unseen OR catalog = 'pg_class'::regclass) AS reads_tables,
         bool_or(unseen OR catalog = 'pg_class'::regclass AND object = ANY (tree)) AS reads_own
  INTO reach
  FROM table_tree(relation) tree, tree_reach(
    (SELECT string_agg(polqual::text, '') FROM applying_policies(relation, p_role)), p_role, schemas);
  IF reach.reads_own THEN
    current_only := looks_own_row_up(relation, p_role, schemas);
  END IF;
  typed_columns := policy.columns;
  IF current_only THEN
    is_current := current_row_check(p_table, p_role);
    policy.sql := format('%s AND %s', policy.sql, is_current.sql);
    typed_columns := ARRAY(SELECT DISTINCT unnest(policy.columns || is_current.columns) ORDER BY 1);
    IF policy.columns IS NOT NULL THEN
      policy.columns := typed_columns;
    END IF;
  END IF;

  grants := missing_grants(relation, p_role, policy.sql, coalesce(typed_columns, '{}'));
  IF grants IS NOT NULL THEN
    PERFORM deny_access(format('role %s lacks rights to check the policies of %s on changes; run %s',
                               p_role::regrole, relation, grants));
  END IF;
  RETURN (SELECT to_jsonb(p) FROM select_policy(relation, p_role) p) || jsonb_build_object(
    'exact', to_jsonb(policy),
    'version', reach.version,
    'current_only', current_only,
    'has_terms', NOT current_only AND NOT EXISTS (
      SELECT FROM pg_collation c, applying_policies(relation, p_role) p
      WHERE c.oid >= 16384 AND NOT collisdeterministic
        AND strpos(polqual::text, format(':inputcollid %s ', c.oid)) > 0),
    'warning', CASE WHEN reach.reads_tables THEN concat(
      format('a policy of %s reads tables, so each change is judged as they are at delivery, and rows '
             'that a change of those tables shows or hides do not enter or leave: this feed is no '
             'copy of the table. To keep a copy, subscribe with "live": true', relation),
      CASE WHEN current_only THEN
        '. The policy may look the changed row itself up, so only a version that is still current '
        'is delivered: an update arrives as enter, and deletes, leaves and versions that were '
        'since replaced do not arrive' END) END);
END
$$;
