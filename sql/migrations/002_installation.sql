INSERT INTO postg_realtime.migrations (version, breaking) VALUES (2, false);

-- One row that holds the id of the transaction which wrote it. In a copy that was loaded from a dump
-- the two differ. Dumps go by name, so this table is loaded after the others.
CREATE UNLOGGED TABLE postg_realtime.write_witness (written_by xid);
INSERT INTO postg_realtime.write_witness DEFAULT VALUES;
UPDATE postg_realtime.write_witness SET written_by = xmin;

-- Grantees become records (see `keep_record`), as a regrole cannot be restored without its role.
-- If the table has lost its rows, privileges that no blanket GRANT leaves show who was in it.
DO $$
DECLARE
  grantee jsonb;
BEGIN
  IF NOT EXISTS (SELECT FROM postg_realtime.grantees) THEN
    INSERT INTO postg_realtime.grantees
    SELECT acl.grantee, 'subscriber' FROM pg_attribute, aclexplode(attacl) acl
    WHERE attrelid = 'postg_realtime.subscriptions'::regclass AND attname = 'topic'
      AND privilege_type = 'INSERT'
    UNION (
      SELECT acl.grantee, 'device' FROM pg_proc, aclexplode(proacl) acl
      WHERE oid = to_regproc('postg_realtime.peek_log')
      EXCEPT
      SELECT acl.grantee, 'device' FROM pg_proc, aclexplode(proacl) acl
      WHERE oid = to_regproc('postg_realtime.reset_privileges'));
  END IF;
  FOR grantee IN
    SELECT jsonb_build_object('name', rolname, 'kind', kind)
    FROM postg_realtime.grantees JOIN pg_roles ON oid = role
  LOOP
    EXECUTE format('CREATE FUNCTION postg_realtime.%I() RETURNS void LANGUAGE sql AS %L',
                   'record_grantee_' || md5(concat(grantee->>'kind', grantee->>'name')),
                   '-- ' || grantee::text);
  END LOOP;
END
$$;
DROP TABLE postg_realtime.grantees;
DROP FUNCTION IF EXISTS postg_realtime.reset_privileges();
