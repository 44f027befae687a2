-- Takes the locks that migrations need, all of them or none.
--
-- Devices lock our tables in different orders. Whichever we hold, a device may take another and then
-- wait for ours, so we cannot wait for them in turn. Instead we queue for one, and take the rest
-- only if they are free. If one is not, we let go at once and queue for that one. Only then do we
-- hold up writers, by queueing for the table that they append to.
--
-- We never wait for as long as the default deadlock_timeout, so Postgres ends no other transaction
-- on our account.
DO $locks$
DECLARE
  give_up_at timestamptz := clock_timestamp()
    + greatest(coalesce(nullif(current_setting('lock_timeout')::interval, '0'), '10 s'), '1 s');
  relations regclass[] := ARRAY(
    SELECT oid FROM pg_class WHERE relnamespace = 'postg_realtime'::regnamespace
      AND relname ~ '^(events(_[0-3])?|config|tables|active_devices|subscriptions|grantees)$');
  -- Those that writers do not use.
  in_order regclass[] := ARRAY(
    SELECT oid FROM pg_class WHERE oid = ANY (relations) AND relname !~ '^events_'
    ORDER BY relkind = 'v' DESC);
  patience_ms integer := 25;
  let_go_at timestamptz;
  wanted regclass;
BEGIN
  WHILE clock_timestamp() < give_up_at LOOP
    patience_ms := least(patience_ms * 2, 800);
    -- Queueing behind a long transaction would hold everybody up for nothing.
    CONTINUE WHEN NOT postg_realtime.outlast_holders(relations::oid[], true, patience_ms);
    BEGIN
      let_go_at := clock_timestamp() + patience_ms * interval '1 ms';
      PERFORM set_config('lock_timeout', patience_ms::text, true);
      -- Keeps maintenance from sending writers to another table.
      PERFORM pg_advisory_xact_lock(x'70677274'::integer, 2);
      LOOP
        BEGIN
          FOREACH wanted IN ARRAY in_order LOOP
            IF wanted = 'postg_realtime.events'::regclass THEN
              -- Changes nothing. LOCK TABLE would also lock the tables behind the view.
              ALTER VIEW postg_realtime.events RESET (security_barrier);
            ELSE
              EXECUTE format('LOCK TABLE %s', wanted);
            END IF;
            PERFORM set_config('lock_timeout', '1', true);
          END LOOP;
          EXIT;
        EXCEPTION WHEN lock_not_available THEN
          IF clock_timestamp() > let_go_at THEN
            RAISE;
          END IF;
          in_order := wanted || array_remove(in_order, wanted);
        END;
      END LOOP;
      PERFORM set_config('lock_timeout', patience_ms::text, true);
      EXECUTE format('LOCK TABLE postg_realtime.events_%s',
                     coalesce(pg_sequence_last_value('postg_realtime.current_slot'), 0));
      -- And so the rest of the log, behind the view.
      LOCK TABLE postg_realtime.events NOWAIT;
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
