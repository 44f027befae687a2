-- The position behind which each permanent subscription still needs the log.
CREATE OR REPLACE FUNCTION postg_realtime.held_positions()
RETURNS TABLE (device text, seen pg_snapshot)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT device, seen::pg_snapshot FROM (
    SELECT DISTINCT s.worker_device_id,
           CASE WHEN s.follows_device OR d.plain_sql THEN d.seen ELSE coalesce(l.seen, s.seen) END::text
    FROM subscriptions s LEFT JOIN active_devices d ON d.name = s.worker_device_id
    LEFT JOIN leases l ON l.subscription_id = s.id
    WHERE NOT s.is_temporary) held(device, seen)
$$;

-- Removes the temporary subscriptions of silent devices, and in time the devices themselves. Silence
-- counts only while the server has been up.
-- Writes: active_devices, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.expire_devices(p_config postg_realtime.config)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  cutoff timestamptz := clock_timestamp() - p_config.device_timeout;
  device text := '';
BEGIN
  IF pg_postmaster_start_time() > cutoff THEN
    RETURN;
  END IF;
  UPDATE active_devices SET state = 'expired' WHERE name IN (
    SELECT name FROM active_devices WHERE state = 'active' AND last_activity_at < cutoff
    FOR UPDATE SKIP LOCKED);

  -- One index probe per device, however many subscriptions there are.
  LOOP
    SELECT min(worker_device_id) INTO device FROM subscriptions WHERE worker_device_id > device;
    EXIT WHEN device IS NULL;
    IF NOT EXISTS (SELECT FROM active_devices WHERE name = device AND state = 'active') THEN
      DELETE FROM subscriptions WHERE id IN (
        SELECT id FROM subscriptions
        WHERE worker_device_id = device AND is_temporary AND created_at < cutoff
        FOR UPDATE SKIP LOCKED);
    END IF;
  END LOOP;

  DELETE FROM active_devices WHERE name IN (
    SELECT name FROM active_devices
    WHERE state <> 'active' AND last_activity_at < cutoff - p_config.retention
      AND NOT EXISTS (SELECT FROM subscriptions WHERE worker_device_id = active_devices.name)
    FOR UPDATE SKIP LOCKED);
END
$$;

-- Sends writers on to a free table once the current one is old enough. The sequence is the truth,
-- since setting it is not rolled back; `ring` is mended to match.
-- Writes: ring, current_slot, bell.
CREATE OR REPLACE FUNCTION postg_realtime.rotate_log(p_config postg_realtime.config) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  writing integer := coalesce(pg_sequence_last_value('current_slot'), 0);
BEGIN
  IF EXISTS (SELECT FROM ring WHERE slot = writing AND state = 'current'
               AND since <= clock_timestamp() - p_config.rotation)
      AND pg_relation_size(('events_' || writing)::regclass) > 0 THEN
    -- A table that this transaction emptied is still locked, so writers would wait for it.
    writing := coalesce((
      SELECT setval('current_slot', slot) FROM (
        SELECT slot FROM ring
        WHERE state = 'free' AND emptied_by IS DISTINCT FROM pg_current_xact_id()
        ORDER BY since, slot LIMIT 1) oldest), writing);
  END IF;
  IF coalesce(pg_sequence_last_value('bell'), 0) IN (SELECT slot FROM ring WHERE slot <> writing) THEN
    PERFORM reset_bell();
  END IF;
  UPDATE ring
  SET state = CASE slot WHEN writing THEN 'current' ELSE 'retired' END,
      since = clock_timestamp(), seal = NULL
  WHERE (slot = writing) <> (state = 'current');
END
$$;

-- Whether a log table holds an event that `p_seal` does not see.
CREATE OR REPLACE FUNCTION postg_realtime.breaks_seal(p_log regclass, p_seal pg_snapshot)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
  broken boolean;
BEGIN
  EXECUTE format('SELECT EXISTS (SELECT FROM %1$s WHERE xid >= $1)
                      OR EXISTS (SELECT FROM %1$s WHERE xid = ANY ($2))', p_log)
  INTO broken USING pg_snapshot_xmax(p_seal), ARRAY(SELECT pg_snapshot_xip(p_seal));
  RETURN broken;
END
$$;

-- What a reader must have seen to miss nothing in a log table whose events `p_seal` sees, and the
-- table's highest id. Tighter than the seal, so that a reader which has all these events gets no gap.
-- Both are NULL if the table is empty.
CREATE OR REPLACE FUNCTION postg_realtime.log_table_extent(
  p_log regclass, p_seal pg_snapshot, OUT needed pg_snapshot, OUT last_id bigint
) LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  last_xid xid8;
BEGIN
  EXECUTE format('SELECT (SELECT xid FROM %1$s ORDER BY xid DESC LIMIT 1), max(id) FROM %1$s', p_log)
  INTO last_xid, last_id;
  IF last_xid IS NOT NULL THEN
    needed := make_snapshot(least((last_xid::text::bigint + 1)::text::xid8, pg_snapshot_xmax(p_seal)),
                            ARRAY(SELECT pg_snapshot_xip(p_seal)));
  END IF;
END
$$;

-- Has readers get a gap unless they have had all of a log table's events, which `p_seal` sees.
-- Writes: history.
CREATE OR REPLACE FUNCTION postg_realtime.record_loss(p_log regclass, p_seal pg_snapshot) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  UPDATE history
  SET lost = snapshot_union(lost, needed), lost_id = greatest(lost_id, last_id),
      resume = snapshot_union(resume, p_seal)
  FROM log_table_extent(p_log, p_seal) WHERE needed IS NOT NULL
$$;

-- Records the loss when somebody other than maintenance empties a log table.
CREATE OR REPLACE FUNCTION postg_realtime.note_emptied_log() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  seal pg_snapshot := take_snapshot();
BEGIN
  -- After a restore, anybody may be able to put this function on a table of their own.
  IF TG_TABLE_SCHEMA = 'postg_realtime' AND NOT EXISTS (
    SELECT FROM ring WHERE 'events_' || slot = TG_TABLE_NAME AND emptied_by = pg_current_xact_id()
  ) THEN
    -- The transaction may be taking its own changes out of the log.
    PERFORM record_loss(TG_RELID, CASE WHEN breaks_seal(TG_RELID, seal)
                                  THEN snapshot_with(seal, pg_current_xact_id()) ELSE seal END);
  END IF;
  RETURN NULL;
END
$$;

DO $$
BEGIN
  FOR slot IN 0..3 LOOP
    EXECUTE format(
      'CREATE OR REPLACE TRIGGER note_emptied_log BEFORE DELETE OR TRUNCATE ON postg_realtime.events_%s
       EXECUTE FUNCTION postg_realtime.note_emptied_log()', slot);
  END LOOP;
END
$$;

-- Seals a retired table, or truncates it once its seal is older than retention. A late commit into it
-- breaks the seal, so retention counts from when all its events had become visible.
-- Writes: ring, history, the log table.
CREATE OR REPLACE FUNCTION postg_realtime.reclaim_log_table(p_ring postg_realtime.ring,
                                                            p_config postg_realtime.config)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  log regclass := ('events_' || p_ring.slot)::regclass;
  age interval := clock_timestamp() - p_ring.since;
  needed pg_snapshot;
BEGIN
  IF p_ring.seal IS NULL OR breaks_seal(log, p_ring.seal) THEN
    UPDATE ring SET seal = take_snapshot(), since = clock_timestamp() WHERE slot = p_ring.slot;
    RETURN;
  ELSIF age < p_config.retention THEN
    RETURN;
  END IF;

  needed := (log_table_extent(log, p_ring.seal)).needed;
  IF age < p_config.max_retention
      AND EXISTS (SELECT FROM held_positions() WHERE NOT snapshot_covers(seen, needed)) THEN
    RETURN;
  END IF;

  PERFORM run_ddl_gently(format('LOCK TABLE postg_realtime.%s', log), ARRAY[log], true, 2);
  IF breaks_seal(log, p_ring.seal) THEN
    RETURN;
  END IF;
  PERFORM record_loss(log, p_ring.seal);
  UPDATE ring
  SET state = 'free', since = clock_timestamp(), seal = NULL, emptied_by = pg_current_xact_id()
  WHERE slot = p_ring.slot;
  EXECUTE format('TRUNCATE %s', log);
  PERFORM index_log_table(log::regclass);
EXCEPTION WHEN lock_not_available THEN
  NULL;
END
$$;

-- Repairs the installation, rotates the log, frees what is past retention, removes dead devices'
-- temporary subscriptions and notices changes to tables. What is locked is left for the next call, and
-- a call that finds another at work returns at once. Commit soon after: readers wait for a truncation.
CREATE OR REPLACE FUNCTION postg_realtime.maintain_events_table() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '1s' SET jit = off AS $$
DECLARE
  settings config;
  retired ring;
  stale tables;
BEGIN
  PERFORM require_read_committed('maintain_events_table()');
  IF NOT pg_try_advisory_xact_lock(x'70677274'::integer, 2) THEN
    RETURN;
  END IF;
  PERFORM repair_installation();
  PERFORM verified_epoch();
  SELECT * INTO STRICT settings FROM config;
  UPDATE history SET maintained_at = clock_timestamp();
  PERFORM expire_devices(settings);
  PERFORM expire_replicas(settings);
  PERFORM rotate_log(settings);

  -- No trigger is changed here, as its lock would hold up writers until the caller commits.
  FOR stale IN SELECT * FROM changed_tables() LOOP
    IF pg_try_advisory_xact_lock(x'70677275'::integer, stale.relation::oid::integer) THEN
      BEGIN
        PERFORM notice_table_changes(stale.id, 0);
      EXCEPTION WHEN lock_not_available THEN
        NULL;
      END;
    END IF;
  END LOOP;

  FOR retired IN SELECT * FROM ring WHERE state = 'retired' ORDER BY since LOOP
    PERFORM reclaim_log_table(retired, settings);
  END LOOP;
END
$$;
