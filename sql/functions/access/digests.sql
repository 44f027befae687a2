-- How a device notices that `describe_table` would answer differently, without asking it for every
-- table and role. It polls `access_digests`, which is coarse and cheap. For a table whose digest has
-- changed, `role_digests` tells for which roles to ask again. Neither waits for a lock on a table.

-- Changes with any role or membership, and with who may subscribe.
CREATE OR REPLACE FUNCTION postg_realtime.all_roles_digest() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN md5(concat_ws('/',
    (SELECT sum(hashtextextended(concat(xmin, ':', roleid), member::bigint)) FROM pg_auth_members),
    (SELECT sum(hashtextextended(concat(rolname, rolsuper, rolinherit, rolbypassrls), oid::bigint))
     FROM pg_roles),
    (SELECT concat(c.xmin, ':', a.xmin) FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
     WHERE c.oid = 'subscriptions'::regclass AND attname = 'topic'),
    (SELECT datdba FROM pg_database WHERE datname = current_database())));
END
$$;

-- Changes with anything in the database that a policy could use, or be taken to use. Temporary
-- objects are left out, as some applications make them all the time, and so is capture's own code.
CREATE OR REPLACE FUNCTION postg_realtime.all_definitions_digest() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  temporary oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_');
BEGIN
  RETURN md5(concat_ws('/', device_schemas(), (
    -- By content, since TRUNCATE makes a new version of the row.
    SELECT sum(hash_record_extended(ROW(relname, relnamespace, relowner, relrowsecurity,
                                        relforcerowsecurity, relacl, reloptions), oid::bigint))
    FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'c', 'S') AND relpersistence <> 't'
  ), (
    SELECT sum(hashint8extended(xmin::text::bigint, oid::bigint)) FROM (
      SELECT oid, xmin FROM pg_namespace WHERE oid <> ALL (temporary)
      -- Rights on built-in functions can be revoked too.
      UNION ALL SELECT oid, xmin FROM pg_proc
        WHERE (oid >= 16384 OR proacl IS NOT NULL) AND pronamespace <> ALL (temporary)
          AND pronamespace <> 'postg_realtime'::regnamespace
      UNION ALL SELECT oid, xmin FROM pg_type WHERE oid >= 16384 AND typnamespace <> ALL (temporary)
        AND typrelid = 0 AND typelem = 0
      UNION ALL SELECT oid, xmin FROM pg_policy
      UNION ALL SELECT oid, xmin FROM pg_rewrite WHERE oid >= 16384
      UNION ALL SELECT oid, xmin FROM pg_operator WHERE oid >= 16384
      UNION ALL SELECT oid, xmin FROM pg_cast WHERE oid >= 16384
      UNION ALL SELECT oid, xmin FROM pg_collation WHERE oid >= 16384
      UNION ALL SELECT oid, xmin FROM pg_ts_config WHERE oid >= 16384
      UNION ALL SELECT oid, xmin FROM pg_enum
      -- The columns of the tables that policies look things up in.
      UNION ALL SELECT attrelid, xmin FROM pg_attribute WHERE attnum > 0 AND attrelid = ANY (ARRAY(
        SELECT DISTINCT refobjid FROM pg_depend JOIN pg_policy p ON p.oid = objid
        WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_class'::regclass
          AND refobjid <> polrelid))) versions)));
END
$$;

-- For each table, a digest that changes whenever `describe_table` might, for any role.
CREATE OR REPLACE FUNCTION postg_realtime.access_digests(p_table_ids integer[])
RETURNS TABLE (table_id integer, digest text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN QUERY
  WITH known AS MATERIALIZED (
    SELECT id, xmin, relation::oid, check_rls FROM tables WHERE id = ANY (p_table_ids)
  ), digests AS (
    -- A full join takes linear time, whatever the planner believes about the sizes.
    SELECT id, md5(concat_ws('/', xmin, d.digest, (SELECT shared_digest('roles')),
      CASE WHEN check_rls AND (SELECT relrowsecurity FROM pg_class WHERE oid = relation)
        THEN (SELECT shared_digest('definitions')) END)) AS digest
    FROM known FULL JOIN table_digests(ARRAY(SELECT relation FROM known)) d USING (relation))
  SELECT id, d.digest FROM unnest(p_table_ids) asked(id) FULL JOIN digests d USING (id);
END
$$;

-- The digest of all 'roles' or all 'definitions'. A device of release 1.0 asks about each of its
-- tables apart in one statement, so the answer is kept for as long as the snapshot stays the same.
CREATE OR REPLACE FUNCTION postg_realtime.shared_digest(p_kind text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  setting text := 'postg_realtime.digest_of_' || p_kind;
  moment text := md5(pg_current_snapshot()::text);
  kept text := current_setting(setting, true);
BEGIN
  -- A snapshot does not show the transaction's own changes.
  IF starts_with(kept, moment) IS NOT TRUE OR pg_current_xact_id_if_assigned() IS NOT NULL THEN
    kept := set_config(setting, moment || CASE p_kind WHEN 'roles' THEN all_roles_digest()
                                                      ELSE all_definitions_digest() END, true);
  END IF;
  RETURN substr(kept, length(moment) + 1);
END
$$;

-- `access_digests` for one table.
CREATE OR REPLACE FUNCTION postg_realtime.access_digest(p_table_id integer) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN (SELECT digest FROM access_digests(ARRAY[p_table_id]));
END
$$;

-- Changes with all that goes into `describe_policy` for this table, apart from the table itself and
-- which roles' rights the subscriber's role has.
CREATE OR REPLACE FUNCTION postg_realtime.policies_digest(p_table regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  schemas oid[] := device_schemas();
BEGIN
  RETURN (
    WITH policies AS MATERIALIZED (SELECT * FROM applying_policies(p_table, NULL)),
    -- Tenants' policies often differ only in their constants.
    shapes AS MATERIALIZED (
      SELECT min(oid) AS oid, min(polqual::text) AS tree FROM policies
      GROUP BY regexp_replace(tree_meaning(polqual::text), ':constvalue [^}]*', '', 'g')),
    objects AS MATERIALIZED (SELECT * FROM policy_objects(ARRAY(SELECT oid FROM policies))),
    facts(fact) AS (
      SELECT p::text FROM policies p
      UNION ALL
      SELECT concat(schemas, hidden_builtins(schemas))
      UNION ALL
      SELECT concat(tells_domains_apart(tree), changed_cast(tree),
                    ARRAY(SELECT l::text FROM policy_lookups(oid, schemas) l ORDER BY 1))
      FROM shapes
      UNION ALL
      SELECT concat(r, CASE catalog WHEN 'pg_class'::regclass THEN (
          SELECT concat(relowner, relforcerowsecurity, relacl, ARRAY(
            SELECT concat(oid, polroles) FROM pg_policy WHERE polrelid = object ORDER BY oid))
          FROM pg_class WHERE oid = object) END)
      FROM tree_reach((SELECT string_agg(tree, '') FROM shapes), NULL, schemas) r
      UNION ALL
      SELECT concat(identity, CASE catalog
        WHEN 'pg_proc'::regclass THEN (SELECT concat(proowner, proacl) FROM pg_proc WHERE oid = object)
        WHEN 'pg_type'::regclass THEN
          ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = object ORDER BY oid)::text
        WHEN 'pg_class'::regclass THEN ARRAY(
          SELECT concat(attname, attacl) FROM pg_attribute
          WHERE attrelid = object AND attnum > 0 AND object <> p_table ORDER BY attnum)::text END)
      FROM objects
      UNION ALL
      SELECT concat(nspname, nspowner, nspacl) FROM pg_namespace WHERE oid = ANY (ARRAY(
        SELECT schema FROM objects UNION SELECT column_schemas(p_table, NULL))))
    SELECT sum(hashtextextended(fact, 0)) FROM facts);
END
$$;

-- For each role, a digest that changes whenever `describe_table` might for that role. It stays the
-- same when other roles come and go.
CREATE OR REPLACE FUNCTION postg_realtime.role_digests(p_table_id integer, p_roles name[])
RETURNS TABLE (role name, digest text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  of_table text := (
    SELECT md5(concat_ws('/', to_jsonb(t) - 'digest' - 'layout' - 'concerns', table_digest(relation),
      (SELECT datdba FROM pg_database WHERE datname = current_database()),
      CASE WHEN check_rls AND is_under_policies(relation, NULL) THEN policies_digest(relation) END))
    FROM tables t WHERE id = p_table_id);
  -- Asking about each role's privilege would read the whole list of grants each time.
  subscribers oid[] := ARRAY(
    SELECT grantee FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'topic',
      aclexplode(coalesce(relacl, acldefault('r', relowner)) || attacl)
    WHERE c.oid = 'subscriptions'::regclass AND privilege_type = 'INSERT');
BEGIN
  RETURN QUERY
  -- Each role with itself, and with each role whose rights it inherits.
  WITH RECURSIVE inherited(name, heir, attributes, source) AS (
    SELECT name, oid, concat(rolsuper, rolbypassrls, rolinherit), oid
    FROM unnest(p_roles) name LEFT JOIN pg_roles ON rolname = name
    UNION
    SELECT name, heir, attributes, roleid FROM inherited JOIN pg_auth_members ON member = source
    WHERE pg_has_role(heir, roleid, 'USAGE'))
  SELECT name, md5(concat_ws('/', of_table, attributes, sum(hashoidextended(source, 0)),
    bool_or(source IN (SELECT unnest(subscribers))), (SELECT 0 = ANY (subscribers)),
    pg_has_role(session_user, heir, (SELECT right_to_set_role()))))
  FROM inherited GROUP BY name, heir, attributes;
END
$$;
