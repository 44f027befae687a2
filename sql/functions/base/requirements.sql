CREATE OR REPLACE FUNCTION postg_realtime.require_primary() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_is_in_recovery() THEN
    RAISE 'this server is a hot standby, whose snapshots hide running transactions'
      USING ERRCODE = '55000', HINT = 'Connect to the primary.';
  END IF;
END
$$;

-- An older snapshot can miss rows that TRUNCATE has removed, together with the record of it.
CREATE OR REPLACE FUNCTION postg_realtime.require_read_committed(p_caller text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE '% needs the isolation level READ COMMITTED', p_caller USING ERRCODE = '55000',
      HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
  END IF;
END
$$;
