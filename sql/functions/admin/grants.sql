-- Who has been made a subscriber, a device or a monitor. `role` is NULL if it no longer exists. In the
-- database where it was granted, a role is known by its OID, which follows renames and is not passed on
-- to a new role of the same name. In a copy it is known by its name, as it is to pg_dump.
CREATE OR REPLACE FUNCTION postg_realtime.grantees()
RETURNS TABLE (key text, role oid, name text, kind text, is_copied boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT key, CASE WHEN is_copied THEN (SELECT oid FROM pg_roles WHERE rolname = g.name)
                   ELSE (SELECT oid FROM pg_roles WHERE oid = g.oid) END,
         g.name::text, g.kind, is_copied
  FROM records('grantee'), jsonb_to_record(value) g(name name, oid oid, kind text, home text),
    LATERAL (SELECT g.home IS DISTINCT FROM (SELECT present_home())) copied(is_copied)
$$;

-- The key is the same in every copy, so that `pg_restore --clean` finds the record that it drops.
CREATE OR REPLACE FUNCTION postg_realtime.record_grantee(p_role oid, p_kind text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT keep_record('grantee', md5(p_kind || rolname), grantee)
  FROM pg_roles,
    jsonb_build_object('name', rolname, 'oid', oid, 'kind', p_kind, 'home', present_home()) grantee
  WHERE oid = p_role
$$;

-- Brings the records up to date with renamed roles, and with this database if they came from another.
CREATE OR REPLACE FUNCTION postg_realtime.refresh_grantees() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  roles oid[];
  kinds text[];
BEGIN
  IF EXISTS (SELECT FROM grantees() WHERE is_copied OR name <> pg_get_userbyid(role)) THEN
    PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
    -- All are dropped first, as two roles may have swapped names.
    SELECT array_agg(role), array_agg(kind) INTO roles, kinds FROM (
      SELECT role, kind, drop_record('grantee', key) FROM grantees()
      WHERE role IS NOT NULL AND (is_copied OR name <> pg_get_userbyid(role))) stale;
    PERFORM record_grantee(role, kind) FROM unnest(roles, kinds) stale(role, kind);
  END IF;
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.grant_privileges(p_role regrole, p_kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  EXECUTE (
    SELECT string_agg(format('GRANT %s ON %s TO %s', privileges, object, p_role), ';')
    FROM (SELECT object, string_agg(privilege, ', ') AS privileges FROM privileges_of(p_kind)
          GROUP BY object) objects);
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.add_grantee(p_role regrole, p_kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE oid = p_role) THEN
    RAISE 'role % does not exist', p_role USING ERRCODE = '42704';
  END IF;
  -- Concurrent grants on one object would fail each other.
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
  -- The second finds a record under this name for a role that has since been renamed or dropped.
  IF has_blanket_grants() OR EXISTS (
    SELECT FROM records('grantee')
    WHERE key = md5(p_kind || pg_get_userbyid(p_role)) AND value->>'oid' <> p_role::oid::text
  ) THEN
    PERFORM repair_installation();
  END IF;
  PERFORM record_grantee(p_role, p_kind);
  PERFORM grant_privileges(p_role, p_kind);
END
$$;

-- Lets a role hold subscriptions of its own, as far as policies on `subscriptions` allow. It can
-- neither store SQL nor read the log.
CREATE OR REPLACE FUNCTION postg_realtime.grant_subscriber(role regrole) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT postg_realtime.add_grantee(role, 'subscriber')
$$;

-- Lets a role run devices without owning the schema. It can then read every captured change, but
-- not alter the log or what is captured.
CREATE OR REPLACE FUNCTION postg_realtime.grant_device(role regrole) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT postg_realtime.add_grantee(role, 'device')
$$;

-- Lets a role call `status`. It can read neither the log nor any subscription's spec.
CREATE OR REPLACE FUNCTION postg_realtime.grant_monitor(role regrole) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT postg_realtime.add_grantee(role, 'monitor')
$$;

-- Undoes those three grants, and removes the role's permanent subscriptions.
-- Writes: subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.revoke_role(role regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF role = schema_owner() THEN
    RAISE 'role % owns the schema postg_realtime', role USING ERRCODE = '22023';
  END IF;
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
  PERFORM drop_record('grantee', key) FROM grantees() g WHERE g.role = revoke_role.role;
  DELETE FROM subscriptions s WHERE s.role = pg_get_userbyid(revoke_role.role) AND NOT is_temporary;
  PERFORM reset_privileges_of(ARRAY[role]);
END
$$;

-- Leaves exactly the privileges that the grantees should hold. Warns of stray ones on `p_reported`.
CREATE OR REPLACE FUNCTION postg_realtime.reset_privileges(p_reported oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  PERFORM report_repair(problem) FROM stray_privileges(p_reported);
  PERFORM reset_privileges_of(NULL);
END
$$;

-- For `installation_faults`.
CREATE OR REPLACE FUNCTION postg_realtime.grant_faults() RETURNS TABLE (problem text, repair text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp SET jit = off AS $$
  WITH lacking AS (
    SELECT key, role, kind, is_copied, min(privilege || ' on ' || object) AS example
    FROM wrong_privileges() JOIN (
      SELECT * FROM unnest('{subscriber, device, monitor}'::text[]) kind, privileges_of(kind) OFFSET 0
    ) given USING (object, privilege) JOIN grantees() USING (role, kind)
    WHERE NOT is_stray GROUP BY key, role, kind, is_copied)
  SELECT format('role %I, a %s, does not exist; if you create it, call grant_%2$s again', name, kind),
         format('SELECT drop_record(''grantee'', %L)', key)
  FROM grantees() WHERE role IS NULL
  UNION ALL
  SELECT problem, format('SELECT reset_privileges_of(%L)', ARRAY[role]) FROM stray_privileges(NULL)
  UNION ALL
  SELECT format('role %s has lost its privileges as a %s in a restore', role::regrole, kind),
         format('SELECT grant_privileges(%L, %L)', role::regrole, kind)
  FROM lacking WHERE is_copied
  UNION ALL
  -- Somebody has revoked these, and may have meant it.
  SELECT format('role %1$s lacks %2$s; run SELECT postg_realtime.grant_%3$s(%1$L), or else revoke_role',
                role::regrole, example, kind), NULL
  FROM lacking WHERE NOT is_copied
  UNION ALL
  SELECT format('permanent subscriptions belong to role %I, which does not exist; create it, or delete them',
                role), NULL
  FROM (SELECT DISTINCT role FROM subscriptions WHERE NOT is_temporary) owners
  WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role)
$$;
