-- Takes away what anyone but the owner holds on one of the schema's functions or, for NULL, on the
-- schema and all in it. New objects come with grants to PUBLIC and from default privileges.
CREATE OR REPLACE FUNCTION postg_realtime.revoke_from_others(p_function text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  home oid := 'postg_realtime'::regnamespace;
  statement text;
BEGIN
  FOR statement IN
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', object,
                           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM (
      SELECT 'FUNCTION ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)), proowner
      FROM pg_proc WHERE pronamespace = home AND proname = p_function::name
      UNION ALL
      SELECT * FROM (
        SELECT 'FUNCTION ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)),
               proowner
        FROM pg_proc WHERE pronamespace = home
        UNION ALL
        SELECT 'TABLE ' || oid::regclass, relacl, relowner FROM pg_class WHERE relnamespace = home
        UNION ALL
        SELECT 'SCHEMA postg_realtime', nspacl, nspowner FROM pg_namespace WHERE oid = home
      ) everything WHERE p_function IS NULL
    ) objects(object, acl, owner), aclexplode(acl)
    WHERE grantee <> owner
  LOOP
    EXECUTE statement;
  END LOOP;
END
$$;

-- Lets a role hold subscriptions of its own, as far as policies on `subscriptions` allow. It can
-- neither store SQL nor read the log.
-- Writes: grantees.
CREATE OR REPLACE FUNCTION postg_realtime.grant_subscriber(role regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- Concurrent grants on one object would fail each other.
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
  INSERT INTO postg_realtime.grantees VALUES (role, 'subscriber') ON CONFLICT DO NOTHING;
  EXECUTE format(
    'GRANT USAGE ON SCHEMA postg_realtime TO %1$s;
     GRANT SELECT, DELETE, INSERT (
       id, worker_device_id, name, is_temporary, topic, table_id, ops, condition, written_condition,
       diff_only_fields, columns, initial, settings, type, additional_data, epoch, seen, position
     ) ON postg_realtime.subscriptions TO %1$s;
     GRANT EXECUTE ON FUNCTION %2$s TO %1$s', role,
    (SELECT string_agg('postg_realtime.' || name, ', ')
     FROM unnest(postg_realtime.subscriber_functions()) name));
END
$$;

-- Lets a role run devices without owning the schema. It can then read every captured change, but
-- not alter the log or what is captured.
-- Writes: grantees.
CREATE OR REPLACE FUNCTION postg_realtime.grant_device(role regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
  INSERT INTO grantees VALUES (role, 'device') ON CONFLICT DO NOTHING;
  EXECUTE format(
    'GRANT USAGE ON SCHEMA postg_realtime TO %1$s;
     GRANT SELECT ON migrations, config, history, libpgrt_witness, events, tables, active_devices
     TO %1$s;
     GRANT SELECT, INSERT, DELETE ON subscriptions, all_subscriptions TO %1$s;
     GRANT EXECUTE ON FUNCTION %2$s TO %1$s', role, array_to_string(device_functions(), ', '));
END
$$;

-- Undoes `grant_subscriber` and `grant_device`, and removes the role's permanent subscriptions.
-- Writes: grantees, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.revoke_role(role regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp
SET client_min_messages = error AS $$
BEGIN
  IF role = schema_owner() THEN
    RAISE 'role % owns the schema postg_realtime', role USING ERRCODE = '22023';
  END IF;
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
  DELETE FROM grantees g WHERE g.role = revoke_role.role;
  DELETE FROM subscriptions s WHERE s.role = pg_get_userbyid(revoke_role.role) AND NOT is_temporary;
  EXECUTE format(
    'REVOKE ALL ON ALL TABLES IN SCHEMA postg_realtime FROM %1$s;
     REVOKE ALL ON ALL FUNCTIONS IN SCHEMA postg_realtime FROM %1$s;
     REVOKE ALL ON SCHEMA postg_realtime FROM %1$s', role);
END
$$;

-- Leaves exactly the grants that `grantees` records.
CREATE OR REPLACE FUNCTION postg_realtime.reset_privileges() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  PERFORM revoke_from_others(NULL);
  DELETE FROM grantees WHERE NOT EXISTS (SELECT FROM pg_roles WHERE oid = role);
  PERFORM grant_subscriber(role) FROM grantees WHERE kind = 'subscriber';
  PERFORM grant_device(role) FROM grantees WHERE kind = 'device';
END
$$;
