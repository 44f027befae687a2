-- SELECT needs no USAGE on the schemas of what a policy names, but running the policy's text does.

-- What the text of these policies may name, with `schema` NULL for an object that has none.
CREATE OR REPLACE FUNCTION postg_realtime.policy_objects(p_policies oid[])
RETURNS TABLE (catalog regclass, object oid, part integer, schema oid, identity text)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  SELECT used.*, (SELECT oid FROM pg_namespace WHERE nspname = (parse_ident(named.schema))[1]::name),
         named.identity
  FROM (
    SELECT refclassid::regclass, refobjid, refobjsubid FROM pg_depend
    WHERE classid = 'pg_policy'::regclass AND objid = ANY (p_policies) AND deptype = 'n'
    UNION
    -- Dependencies leave out the type that a cast gives, and the function behind an operator.
    SELECT CASE WHEN starts_with(field, 'funcresulttype ') THEN 'pg_type'::regclass
                ELSE 'pg_proc'::regclass END,
           split_part(field, ' ', 2)::oid, 0
    FROM pg_policy, unnest(string_to_array(polqual::text, ' :')) field
    WHERE oid = ANY (p_policies)
      AND split_part(field, ' ', 1) IN ('funcresulttype', 'opfuncid', 'funcid')
  ) used(catalog, object, part), pg_identify_object(catalog, object, part) named;
END
$$;

-- The schemas that a device names to read these columns (NULL: all) from an image.
CREATE OR REPLACE FUNCTION postg_realtime.column_schemas(p_table regclass, p_columns text[])
RETURNS SETOF oid LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT DISTINCT schema FROM pg_attribute, unnest(ARRAY[
    (SELECT typnamespace FROM pg_type WHERE atttypid >= 16384 AND oid = type_under_domains(atttypid)),
    (SELECT collnamespace FROM pg_collation WHERE oid = attcollation)]) schema
  WHERE attrelid = p_table AND attnum > 0 AND NOT attisdropped AND schema IS NOT NULL
    AND (p_columns IS NULL OR attname = ANY (p_columns));
END
$$;

-- The statements that a role still needs in order to run `p_sql`, which is made of the policies
-- that apply to it, and to name the types of `p_columns`. NULL if there are none.
CREATE OR REPLACE FUNCTION postg_realtime.missing_grants(p_table regclass, p_role oid, p_sql text,
                                                         p_columns text[])
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN (
    WITH policies AS (SELECT * FROM applying_policies(p_table, p_role)),
    objects AS MATERIALIZED (SELECT * FROM policy_objects(ARRAY(SELECT oid FROM policies))),
    -- The dependencies of WITH CHECK are among `objects` too, but SELECT does not run it.
    used AS (SELECT r.* FROM policies, tree_references(polqual::text) r),
    needs(privilege) AS (
      SELECT 'USAGE ON SCHEMA ' || schema::regnamespace FROM (
        SELECT schema FROM objects
        WHERE strpos(p_sql, schema::regnamespace || '.') > 0 AND (
          catalog <> 'pg_proc'::regclass OR strpos(p_sql, split_part(identity, '(', 1)) > 0)
        UNION
        SELECT schema FROM objects
        WHERE catalog = 'pg_operator'::regclass AND EXISTS (
          SELECT FROM policies, named_uses(polqual::text) u WHERE u.object = objects.object)
        UNION
        SELECT column_schemas(p_table, p_columns)) named
      WHERE NOT has_schema_privilege(p_role, schema, 'USAGE')
      UNION
      SELECT 'EXECUTE ON FUNCTION ' || object::regprocedure FROM used
      WHERE catalog = 'pg_proc'::regclass AND NOT has_function_privilege(p_role, object, 'EXECUTE')
      UNION
      SELECT 'SELECT ON ' || object::regclass FROM used
      WHERE catalog = 'pg_class'::regclass AND NOT has_any_column_privilege(p_role, object, 'SELECT')
      UNION
      SELECT format('SELECT (%I) ON %s', attname, attrelid::regclass)
      FROM objects JOIN used USING (catalog, object)
      JOIN pg_attribute ON attrelid = object AND attnum = part
      WHERE catalog = 'pg_class'::regclass AND object <> p_table
        AND strpos(p_sql, '.' || quote_ident(attname)) > 0
        AND has_any_column_privilege(p_role, object, 'SELECT')
        AND NOT has_column_privilege(p_role, object, attnum, 'SELECT'))
    SELECT string_agg(format('GRANT %s TO %s', privilege, p_role::regrole), '; ' ORDER BY privilege)
    FROM needs);
END
$$;
