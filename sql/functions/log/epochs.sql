-- The epoch, unless the server has restarted or the schema was restored since `sync_epoch`. A hot
-- standby refuses to read it, as it does any unlogged table.
CREATE OR REPLACE FUNCTION postg_realtime.witnessed_epoch() RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
  SELECT epoch FROM postg_realtime.libpgrt_witness
  WHERE server_started_at = pg_postmaster_start_time() AND own_oid = tableoid
$$;

CREATE OR REPLACE FUNCTION postg_realtime.current_epoch() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  PERFORM require_primary();
  RETURN (SELECT * FROM witnessed_epoch());
END
$$;

-- Differs in each copy of the schema, except a physical one of the whole cluster.
CREATE OR REPLACE FUNCTION postg_realtime.present_home() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN concat_ws('/', (pg_control_system()).system_identifier,
    (SELECT oid FROM pg_database WHERE datname = current_database()),
    'postg_realtime.libpgrt_witness'::regclass::oid);
END
$$;

-- Gives each subscription that follows a device, or any device, that device's position as its own.
-- Writes: subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.detach_followers(p_device text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  UPDATE subscriptions s
  SET follows_device = false, epoch = d.epoch, seen = d.seen, position = d.position
  FROM active_devices d
  WHERE d.name = s.worker_device_id AND d.name = coalesce(p_device, d.name)
    AND s.follows_device AND NOT s.is_temporary
$$;

-- Returns the epoch, first starting a new one if history may have changed. A reader that has seen
-- transaction ids go back within an epoch passes that epoch as `p_rewound`. Stored positions keep
-- their old epoch, which is how their subscriptions come to get a gap.
-- Writes: history, the witnesses; after a restore also the log and all stored positions.
CREATE OR REPLACE FUNCTION postg_realtime.verified_epoch(p_rewound bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  witnessed bigint := current_epoch();
  here text := present_home();
  known history;
  fresh bigint;
  restart pg_snapshot;
BEGIN
  SELECT * INTO known FROM history;
  IF known.home = here AND known.epoch = witnessed AND witnessed IS DISTINCT FROM p_rewound THEN
    RETURN witnessed;
  END IF;

  IF known.home IS DISTINCT FROM here THEN
    PERFORM repair_installation();
  END IF;
  SELECT * INTO STRICT known FROM history FOR UPDATE;
  -- Random, because a counter would be rewound with everything else.
  fresh := ('x' || left(md5(gen_random_uuid()::text), 15))::bit(60)::bigint;
  IF known.home IS DISTINCT FROM here THEN
    -- The restored xids mean nothing here. DELETE, unlike TRUNCATE, lets writers go on.
    FOR slot IN 0..3 LOOP
      EXECUTE format('DELETE FROM postg_realtime.events_%s', slot);
    END LOOP;
    restart := take_snapshot();
    PERFORM detach_followers(NULL);
    UPDATE subscriptions SET seen = restart, position = NULL;
    UPDATE leases SET seen = restart, position = NULL, holder = NULL;
    DELETE FROM replicas;
    UPDATE active_devices
    SET seen = restart, position = NULL, target = NULL, last_id = NULL, upper_id = NULL;
    UPDATE ring SET seal = NULL, emptied_by = NULL;
    UPDATE tables SET names_reused_at = NULL WHERE names_reused_at IS NOT NULL;
    UPDATE history SET home = here, epoch = fresh, lost = NULL, lost_id = NULL, resume = NULL;
  ELSIF known.epoch = p_rewound
      OR NOT EXISTS (SELECT FROM libpgrt_witness WHERE epoch = known.epoch) THEN
    PERFORM detach_followers(NULL);
    UPDATE history SET epoch = (epoch >> 32 << 32) | (fresh >> 28);
  END IF;

  DELETE FROM write_witness;
  INSERT INTO write_witness DEFAULT VALUES;
  UPDATE write_witness SET written_by = xmin;
  DELETE FROM libpgrt_witness;
  INSERT INTO libpgrt_witness
  SELECT epoch, pg_postmaster_start_time(), 'libpgrt_witness'::regclass FROM history
  RETURNING epoch INTO witnessed;
  RETURN witnessed;
END
$$;

-- `verified_epoch`, after repairing what a quick look finds.
CREATE OR REPLACE FUNCTION postg_realtime.sync_epoch(p_rewound bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  PERFORM require_primary();
  IF looks_damaged() THEN
    PERFORM repair_installation();
  END IF;
  RETURN verified_epoch(p_rewound);
END
$$;
