-- Takes the locks that migrations need, all of them or none.
--
-- Writers and devices lock these tables in different orders, so no order of waiting is free of
-- deadlocks. Instead we queue only for the two locks that may never be free by themselves: the
-- log's view and then, with no reader left, the table that writers append to. The rest we poll for,
-- which Postgres does not count as waiting, so it never ends another transaction on our account.
-- An attempt that takes too long lets go of everything.
DO $locks$
DECLARE
  give_up_at timestamptz := clock_timestamp()
    + greatest(coalesce(nullif(current_setting('lock_timeout')::interval, '0'), '10 s'), '1 s');
  relations regclass[] := ARRAY(
    SELECT oid FROM pg_class WHERE relnamespace = 'postg_realtime'::regnamespace
      AND relname ~ '^(events(_[0-3])?|tables|active_devices|subscriptions|grantees)$');
  patience_ms integer := 25;
  let_go_at timestamptz;
  wanted regclass;
BEGIN
  WHILE clock_timestamp() < give_up_at LOOP
    patience_ms := least(patience_ms * 2, 400);
    -- Queueing behind a long transaction would hold everybody up for nothing.
    CONTINUE WHEN NOT postg_realtime.outlast_holders(relations::oid[], true, patience_ms);
    BEGIN
      let_go_at := clock_timestamp() + patience_ms * interval '1 ms';
      PERFORM set_config('lock_timeout', (patience_ms / 2)::text, true);
      -- Keeps maintenance from sending writers to another table.
      PERFORM pg_advisory_xact_lock(x'70677274'::integer, 2);
      -- Changes nothing. LOCK TABLE would also lock the tables behind the view.
      ALTER VIEW postg_realtime.events RESET (security_barrier);
      EXECUTE format('LOCK TABLE postg_realtime.events_%s',
                     coalesce(pg_sequence_last_value('postg_realtime.current_slot'), 0));
      FOR wanted IN SELECT oid FROM pg_class WHERE oid = ANY (relations) AND relkind = 'r' LOOP
        LOOP
          BEGIN
            EXECUTE format('LOCK TABLE %s NOWAIT', wanted);
            EXIT;
          EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > let_go_at THEN
              RAISE;
            END IF;
            PERFORM pg_sleep(0.001);
          END;
        END LOOP;
      END LOOP;
      -- Writers are waiting now, so nothing else may take long.
      PERFORM set_config('lock_timeout', '400', true);
      RETURN;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      -- Those who have queued behind us get a turn.
      PERFORM pg_sleep(patience_ms / 1000.0);
    END;
  END LOOP;

  RAISE 'cannot upgrade the schema postg_realtime while other transactions keep using it: %', (
    SELECT coalesce(string_agg(DISTINCT coalesce('process ' || pid, 'a prepared transaction'), ', '),
                    'none is left now')
    FROM pg_locks
    WHERE relation = ANY (relations) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
    USING ERRCODE = 'lock_not_available',
      HINT = 'Nothing was changed. Let long transactions and dumps end, and install again.';
END
$locks$;
