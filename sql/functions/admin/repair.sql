-- Dumps, restores and test cleaners leave the schema without its rows, or with other privileges.
-- There is one list of such faults, which `status` shows and `repair_installation` works through.
-- Each fault has a sentence and, unless it needs a person's decision, the SQL that repairs it.

-- The highest id that the log has held, if the sequence has not got that far, and as far as can be
-- seen without waiting. Looking for it among lower ids would pass over all that open transactions have
-- written.
CREATE OR REPLACE FUNCTION postg_realtime.highest_event_id() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '10ms' SET enable_seqscan = off SET jit = off AS $$
BEGIN
  RETURN greatest(
    (SELECT max(id) FROM events WHERE id > (SELECT coalesce(pg_sequence_last_value('event_ids'), 0))),
    (SELECT lost_id FROM history));
EXCEPTION WHEN lock_not_available THEN
  RETURN NULL;
END
$$;

-- Missing or foreign rows and reset sequences, in the order of their repair. Cheap unless thorough.
CREATE OR REPLACE FUNCTION postg_realtime.row_faults(p_thorough boolean)
RETURNS TABLE (problem text, repair text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  -- Has the log emptied and a new epoch started, which gives every subscription a gap.
  start_anew CONSTANT text := '; UPDATE history SET home = NULL';
  lost_tables integer[] := ARRAY(SELECT lost_table_ids(p_thorough) ORDER BY 1);
  last_table_id integer := greatest((SELECT max(id) FROM tables), lost_tables[cardinality(lost_tables)]);
  last_event_id bigint := highest_event_id();
BEGIN
  RETURN QUERY SELECT f.problem, f.repair FROM (VALUES
    (EXISTS (SELECT FROM records('migration') WHERE key::integer NOT IN (SELECT version FROM migrations)),
     'postg_realtime.migrations has lost rows',
     'INSERT INTO migrations (version, breaking)
      SELECT key::integer, (value->''breaking'')::boolean FROM records(''migration'')
      ON CONFLICT DO NOTHING'),
    (NOT EXISTS (SELECT FROM config),
     'postg_realtime.config has lost its row, so its settings go back to their defaults',
     'INSERT INTO config DEFAULT VALUES'),
    (NOT EXISTS (SELECT FROM history),
     'postg_realtime.history has lost its row',
     'INSERT INTO history DEFAULT VALUES'),
    ((SELECT count(*) FROM ring) < 4,
     'postg_realtime.ring has lost rows',
     'INSERT INTO ring (slot, state)
      SELECT slot, CASE WHEN slot = coalesce(pg_sequence_last_value(''current_slot''), 0) THEN ''current''
                        WHEN pg_relation_size((''events_'' || slot)::regclass) > 0 THEN ''retired''
                        ELSE ''free'' END
      FROM generate_series(0, 3) slot ON CONFLICT DO NOTHING'),
    (lost_tables <> '{}',
     'postg_realtime.tables has lost rows',
     'SELECT restore_table_row(id) FROM lost_table_ids(true) id ORDER BY id DESC' || start_anew),
    (last_table_id > coalesce(pg_sequence_last_value('tables_id_seq'), 0),
     'the sequence postg_realtime.tables_id_seq was reset',
     'SELECT setval(''tables_id_seq'', ' || last_table_id || ')'),
    (last_event_id > coalesce(pg_sequence_last_value('event_ids'), 0),
     'the sequence postg_realtime.event_ids was reset',
     -- Well ahead of the writers that are drawing ids meanwhile.
     'SELECT setval(''event_ids'', ' || last_event_id + 1000000 || ')' || start_anew),
    (EXISTS (SELECT FROM write_witness, history WHERE NOT write_witness.xmin = written_by
               AND home = present_home()),
     'rows from a dump were loaded into the schema postg_realtime',
     'DELETE FROM write_witness' || start_anew)
  ) f(found, problem, repair) WHERE f.found;
END
$$;

-- What keeps one subscribable role from another's subscriptions, as the first migration made it.
CREATE OR REPLACE FUNCTION postg_realtime.policy_faults() RETURNS TABLE (problem text, repair text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT 'row-level security on postg_realtime.subscriptions is off',
         'ALTER TABLE subscriptions ENABLE ROW LEVEL SECURITY'
  FROM pg_class WHERE oid = 'subscriptions'::regclass AND NOT relrowsecurity
  UNION ALL
  SELECT format('the policy %s on postg_realtime.subscriptions is missing', name),
         format('CREATE POLICY %s ON subscriptions AS %s
                 USING (has_table_privilege(''events''::regclass, ''SELECT'') %s)', name, kind, others)
  FROM (VALUES
    ('libpgrt_devices', 'PERMISSIVE', ''),
    ('libpgrt_own_rows', 'RESTRICTIVE', 'OR role = current_user AND NOT EXISTS (
       SELECT FROM jsonb_each_text(settings) WHERE value IS DISTINCT FROM current_setting(key, true))')
  ) policies(name, kind, others)
  WHERE NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = 'subscriptions'::regclass AND polname = name)
$$;

-- A restore adds keys and triggers after the rows. Until then the rows are not lost but on their way,
-- and putting in others would fail the restore.
CREATE OR REPLACE FUNCTION postg_realtime.unfinished_restore() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT 'the schema postg_realtime lacks its keys or triggers; let the restore finish, or run pgrt uninstall and pgrt install'
  WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'tables'::regclass)
    OR EXISTS (
      SELECT FROM unnest('{migrations, config, history, ring, tables, active_devices, subscriptions,
                           replicas, leases, events_0, events_1, events_2, events_3}'::regclass[]) relation
      WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisprimary))
$$;

CREATE OR REPLACE FUNCTION postg_realtime.installation_faults()
RETURNS TABLE (problem text, repair text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT * FROM row_faults(true) UNION ALL SELECT * FROM policy_faults()
  UNION ALL SELECT * FROM grant_faults()
$$;

-- For `status`.
CREATE OR REPLACE FUNCTION postg_realtime.installation_problems() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT DISTINCT coalesce(unfinished,
    problem || CASE WHEN repair IS NULL THEN '' ELSE '; run pgrt install, or start a device' END)
  FROM unfinished_restore() unfinished LEFT JOIN installation_faults() ON true
  WHERE coalesce(unfinished, problem) IS NOT NULL ORDER BY 1
$$;

CREATE OR REPLACE FUNCTION postg_realtime.report_repair(p_problem text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RAISE WARNING 'repaired: %', p_problem;
END
$$;

-- Whether a quick look finds a fault. It neither waits for a lock nor keeps one.
CREATE OR REPLACE FUNCTION postg_realtime.looks_damaged() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
  damaged boolean := false;
BEGIN
  BEGIN
    damaged := has_blanket_grants() OR EXISTS (SELECT FROM row_faults(false));
    RAISE USING ERRCODE = 'RTUND';
  EXCEPTION WHEN SQLSTATE 'RTUND' OR lock_not_available THEN
    RETURN damaged;
  END;
END
$$;

-- Repairs what it can, and warns of every fault. Call `verified_epoch` next.
-- Writes: whatever is at fault, and records.
CREATE OR REPLACE FUNCTION postg_realtime.repair_installation() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET jit = off AS $$
DECLARE
  unfinished text := unfinished_restore();
  locked boolean := false;
  problems text[];
  repairs text[];
BEGIN
  PERFORM require_primary();
  IF unfinished IS NOT NULL THEN
    RAISE '%', unfinished USING ERRCODE = '55000';
  END IF;
  LOOP
    SELECT array_agg(problem), array_agg(repair) INTO problems, repairs FROM installation_faults();
    EXIT WHEN locked OR coalesce(array_remove(repairs, NULL), '{}') = '{}';
    -- Whoever held it may have made the repairs, so we look again.
    PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);
    locked := true;
  END LOOP;

  FOR i IN 1..coalesce(cardinality(problems), 0) LOOP
    IF repairs[i] IS NULL THEN
      RAISE WARNING '%', problems[i];
    ELSE
      EXECUTE repairs[i];
      PERFORM report_repair(problems[i]);
    END IF;
  END LOOP;
  PERFORM refresh_grantees();
  PERFORM refresh_table_records();
END
$$;
