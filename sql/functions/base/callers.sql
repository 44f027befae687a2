-- A restore without privileges lets PUBLIC execute every function, and nothing of ours runs until a
-- device opens. So functions that have their owner's rights do not rely on EXECUTE alone: the build
-- makes `require_rightful_caller` the first statement of each. See embed.py.

-- Whether privileges were reset or granted wholesale, as shown by two objects that are never granted.
CREATE OR REPLACE FUNCTION postg_realtime.has_blanket_grants() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
    WHERE oid = 'postg_realtime.has_blanket_grants'::regproc AND grantee <> proowner
    UNION ALL
    SELECT FROM pg_class, aclexplode(relacl)
    WHERE oid = 'postg_realtime.events_0'::regclass AND grantee <> relowner);
END
$$;

-- While EXECUTE proves nothing, admits only a session whose role has a device's rights anyway.
-- Every read of the log comes through here, so it leaves the search_path to its callers.
CREATE OR REPLACE FUNCTION postg_realtime.require_rightful_caller() RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
  caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
BEGIN
  IF has_table_privilege(caller, 'postg_realtime.events'::regclass, 'SELECT')
      AND has_table_privilege(caller, 'postg_realtime.all_subscriptions'::regclass, 'DELETE') THEN
    RETURN;
  ELSIF postg_realtime.has_blanket_grants() THEN
    RAISE 'permission denied for role %: the privileges in the schema postg_realtime have been reset',
      quote_ident(caller) USING ERRCODE = '42501', HINT = 'As the schema''s owner, run pgrt install.';
  END IF;
END
$$;
