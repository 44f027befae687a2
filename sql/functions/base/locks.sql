-- Waits up to `p_ms` for the transactions that now write to the relations (or also those that read
-- them) to end, and returns whether they did. It takes no lock. Asking for one would queue everybody
-- behind the request, which is only worth it when no holder lasts.
CREATE OR REPLACE FUNCTION postg_realtime.outlast_holders(p_relations oid[], p_readers boolean,
                                                          p_ms integer)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + p_ms * interval '1 ms';
  holders text[];
BEGIN
  LOOP
    holders := ARRAY(
      SELECT virtualtransaction FROM pg_locks
      WHERE relation = ANY (p_relations) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (p_readers OR mode NOT IN ('AccessShareLock', 'RowShareLock'))
        AND (holders IS NULL OR virtualtransaction = ANY (holders)));
    IF holders = '{}' OR clock_timestamp() > deadline THEN
      RETURN holders = '{}';
    END IF;
    PERFORM pg_sleep(0.01);
  END LOOP;
END
$$;

-- Runs DDL on the relations without keeping their users waiting for long. Each attempt is twice as
-- patient as the one before, from 50 ms up to 800 ms.
CREATE OR REPLACE FUNCTION postg_realtime.run_ddl_gently(p_ddl text, p_relations oid[],
                                                         p_exclusive boolean, p_attempts integer)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms'
SET client_min_messages = warning AS $$
DECLARE
  patience integer := 50;
BEGIN
  FOR attempt IN 1..p_attempts LOOP
    IF postg_realtime.outlast_holders(p_relations, p_exclusive, patience) THEN
      BEGIN
        PERFORM set_config('lock_timeout', patience::text, true);
        EXECUTE p_ddl;
        RETURN;
      EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        NULL;
      END;
    END IF;
    patience := least(patience * 2, 800);
  END LOOP;
  RAISE 'could not lock % because other transactions keep using it', p_relations[1]::regclass
    USING ERRCODE = 'lock_not_available', HINT = 'Try again when they have ended.';
END
$$;
