-- The privileges that roles should hold in the schema, and those that they do hold. An `object` and a
-- `privilege` are spelled as in GRANT.

-- What a grantee of a kind, 'subscriber', 'device' or 'monitor', gets.
CREATE OR REPLACE FUNCTION postg_realtime.privileges_of(p_kind text)
RETURNS TABLE (object text, privilege text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
  SELECT 'SCHEMA postg_realtime', 'USAGE'
  UNION ALL
  SELECT 'TABLE postg_realtime.' || name, privilege
  FROM (VALUES
    ('subscriber', '{subscriptions}'::text[], '{SELECT, DELETE}'::text[] || ARRAY(
      SELECT format('INSERT (%I)', name) FROM unnest('{
        id, worker_device_id, name, is_temporary, topic, table_id, ops, condition, written_condition,
        diff_only_fields, columns, initial, settings, type, additional_data, epoch, seen, position,
        partitions, initial_done, context
      }'::text[]) name)),
    ('device', '{migrations, config, history, libpgrt_witness, events, tables, active_devices, bell,
                 event_ids}', '{SELECT}'),
    ('device', '{subscriptions, all_subscriptions}', '{SELECT, INSERT, DELETE}'),
    ('monitor', '{migrations}', '{SELECT}')
  ) grants(kind, names, privileges), unnest(names) name, unnest(privileges) privilege
  WHERE kind = p_kind
  UNION ALL
  SELECT 'FUNCTION ' || oid::regprocedure, 'EXECUTE' FROM pg_proc
  WHERE pronamespace = 'postg_realtime'::regnamespace AND proname = ANY ((CASE p_kind
    WHEN 'device' THEN postg_realtime.device_functions() || '{repair_installation}'
    WHEN 'monitor' THEN '{status}'
    ELSE postg_realtime.subscriber_functions() END)::name[])
$$;

CREATE OR REPLACE FUNCTION postg_realtime.wanted_privileges()
RETURNS TABLE (role oid, object text, privilege text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  WITH given AS MATERIALIZED (
    SELECT * FROM unnest('{subscriber, device, monitor}'::text[]) kind, privileges_of(kind))
  SELECT DISTINCT role, object, privilege FROM grantees() JOIN given USING (kind)
  WHERE role <> schema_owner()
$$;

-- By anybody but the object's owner. The role 0 is PUBLIC.
CREATE OR REPLACE FUNCTION postg_realtime.held_privileges()
RETURNS TABLE (role oid, object text, privilege text, is_grantable boolean, object_id oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
  SELECT grantee,
    CASE kind WHEN 'n' THEN 'SCHEMA postg_realtime' WHEN 'f' THEN 'FUNCTION ' || id::regprocedure
              ELSE 'TABLE ' || id::regclass END,
    concat(privilege_type, ' (' || quote_ident(column_name) || ')'), is_grantable, id
  FROM (
    SELECT 'n', oid, oid, NULL::name, nspowner, nspacl FROM pg_namespace
    UNION ALL
    SELECT 'f', oid, pronamespace, NULL, proowner, coalesce(proacl, acldefault('f', proowner))
    FROM pg_proc
    UNION ALL
    SELECT 'r', oid, relnamespace, NULL, relowner, relacl FROM pg_class
    UNION ALL
    SELECT 'r', oid, relnamespace, attname, relowner, attacl
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND NOT attisdropped
  ) objects(kind, id, schema, column_name, owner, acl), aclexplode(acl)
  WHERE schema = 'postg_realtime'::regnamespace AND grantee <> owner
$$;

-- Where the two differ: a privilege is either stray or missing.
CREATE OR REPLACE FUNCTION postg_realtime.wrong_privileges()
RETURNS TABLE (role oid, object text, privilege text, is_stray boolean, object_id oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp SET jit = off AS $$
  SELECT role, object, privilege, held.role IS NOT NULL, object_id
  FROM held_privileges() held FULL JOIN wanted_privileges() wanted USING (role, object, privilege)
  WHERE held.role IS NULL OR wanted.role IS NULL OR is_grantable
$$;

CREATE OR REPLACE FUNCTION postg_realtime.grantee_sql(p_role oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE p_role WHEN 0 THEN 'PUBLIC' ELSE p_role::regrole::text END
$$;

-- Takes away what anyone but the owner holds on one of the schema's functions. A new one comes with
-- grants to PUBLIC and from default privileges.
CREATE OR REPLACE FUNCTION postg_realtime.revoke_from_others(p_function text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statement text;
BEGIN
  FOR statement IN
    SELECT format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', oid::regprocedure,
                  postg_realtime.grantee_sql(grantee))
    FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
    WHERE pronamespace = 'postg_realtime'::regnamespace AND proname = p_function::name
      AND grantee <> proowner
  LOOP
    EXECUTE statement;
  END LOOP;
END
$$;

-- Leaves the roles, or everybody for NULL, with exactly the privileges that they should hold.
CREATE OR REPLACE FUNCTION postg_realtime.reset_privileges_of(p_roles oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  stray boolean;
  statement text;
BEGIN
  -- Revoking comes first, and takes all: a privilege on a table takes those on its columns with it.
  FOREACH stray IN ARRAY '{true, false}'::boolean[] LOOP
    FOR statement IN
      SELECT DISTINCT format(CASE WHEN stray THEN 'REVOKE ALL ON %2$s FROM %3$s CASCADE'
                                  ELSE 'GRANT %s ON %s TO %s' END,
                             privilege, object, string_agg(grantee_sql(role), ', '))
      FROM wrong_privileges() WHERE is_stray = stray AND (p_roles IS NULL OR role = ANY (p_roles))
      GROUP BY object, privilege
    LOOP
      EXECUTE statement;
    END LOOP;
  END LOOP;
END
$$;

-- A sentence for each role that holds stray privileges on the objects, or on any for NULL.
CREATE OR REPLACE FUNCTION postg_realtime.stray_privileges(p_objects oid[])
RETURNS TABLE (role oid, problem text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT role, format(
    '%s holds %s privilege(s) that no grant_subscriber, grant_device or grant_monitor gave, such as %s',
    CASE role WHEN 0 THEN 'PUBLIC' ELSE 'role ' || role::regrole END, count(*),
    min(privilege || ' on ' || object))
  FROM wrong_privileges() WHERE is_stray AND (p_objects IS NULL OR object_id = ANY (p_objects))
  GROUP BY role
$$;
