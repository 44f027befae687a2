-- What a device calls all the time waits less for a lock than Postgres does before it looks for a
-- deadlock. So if somebody locks our tables in another order, as one TRUNCATE of them all does, it is
-- the device that gives way.

-- Takes over a device id, fencing its previous holder. Returns the new holder's token, which is
-- `p_holder` if that is given.
-- Writes: active_devices, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.claim_device(p_device text, p_plain_sql boolean,
                                                       p_holder bigint DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  present_epoch bigint;
  token bigint;
BEGIN
  PERFORM repair_installation();
  present_epoch := verified_epoch();
  INSERT INTO active_devices AS d (name, holder, plain_sql, epoch, seen)
  VALUES (p_device, coalesce(p_holder, extract(epoch FROM clock_timestamp()) * 1000000),
          p_plain_sql, present_epoch, take_snapshot())
  ON CONFLICT (name) DO UPDATE
  SET holder = coalesce(p_holder, greatest(excluded.holder, d.holder + 1)), state = 'active',
      plain_sql = p_plain_sql, last_activity_at = clock_timestamp(),
      unattached = CASE WHEN p_holder IS NOT NULL THEN d.unattached END
  RETURNING holder INTO token;
  PERFORM detach_followers(p_device);
  RETURN token;
END
$$;

-- Reports that a holder, which last saw `p_epoch`, is alive. `state` is 'active'; 'fenced' if the id
-- has a later holder; or 'expired' if its temporary subscriptions were removed while it was silent.
-- `permanent_digest` changes when a permanent subscription comes or goes.
-- Writes: active_devices.
CREATE OR REPLACE FUNCTION postg_realtime.heartbeat(
  p_device text, p_holder bigint, p_epoch bigint,
  OUT state text, OUT epoch bigint, OUT maintenance_due boolean, OUT permanent_digest text
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '500ms' AS $$
DECLARE
  d active_devices;
BEGIN
  epoch := sync_epoch();
  SELECT * INTO d FROM active_devices WHERE name = p_device FOR UPDATE;
  -- A heartbeat that was under way when its device closed must not bring it back.
  IF d.holder > p_holder OR d.holder = p_holder AND d.state = 'stopped' THEN
    state := 'fenced';
    RETURN;
  ELSIF d.holder = p_holder THEN
    state := CASE d.state WHEN 'expired' THEN 'expired' ELSE 'active' END;
    UPDATE active_devices SET state = 'active', last_activity_at = clock_timestamp()
    WHERE name = p_device;
  ELSE
    -- The claim is gone: either history was rewound to before it, or maintenance removed it.
    state := CASE WHEN epoch = p_epoch THEN 'expired' ELSE 'active' END;
    PERFORM claim_device(p_device, false, p_holder);
  END IF;

  SELECT clock_timestamp() - maintained_at
      >= least(rotation / 4, retention / 4 + '1 s', device_timeout / 4, '1 minute')
  INTO maintenance_due FROM history, config;
  SELECT concat(count(*), ':', sum(hashtextextended(id, 0))) INTO permanent_digest
  FROM subscriptions WHERE worker_device_id = p_device AND NOT is_temporary;
END
$$;

-- Stores a device's position together with those of its permanent subscriptions that have changed.
-- A NULL in `p_seens` makes that one follow the device. Does nothing for a holder that is fenced or
-- has closed, or for positions from another epoch.
-- Writes: active_devices, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.store_positions(
  p_device text, p_holder bigint, p_epoch bigint, p_seen pg_snapshot, p_position text,
  p_ids text[], p_seens pg_snapshot[], p_positions text[]
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '500ms' AS $$
BEGIN
  IF coalesce(current_epoch(), sync_epoch()) <> p_epoch THEN
    RETURN;
  END IF;
  UPDATE active_devices
  SET epoch = p_epoch, seen = p_seen, position = p_position,
      target = NULL, last_id = NULL, upper_id = NULL
  WHERE name = p_device AND holder = p_holder AND state <> 'stopped';
  IF FOUND AND p_ids <> '{}' THEN
    UPDATE subscriptions s
    SET follows_device = moved.seen IS NULL, epoch = p_epoch, seen = coalesce(moved.seen, p_seen),
        position = moved.position, initial_done = true
    FROM unnest(p_ids, p_seens, p_positions) moved(id, seen, position)
    WHERE s.id = moved.id AND s.worker_device_id = p_device;
  END IF;
END
$$;

-- Removes a holder's temporary subscriptions. Those of the library have ids that begin with
-- `p_id_prefix`, which is how a fenced holder tells its own from its successor's.
-- Writes: active_devices, subscriptions, bell.
CREATE OR REPLACE FUNCTION postg_realtime.release_device(p_device text, p_holder bigint,
                                                         p_id_prefix text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
  still_held boolean;
BEGIN
  UPDATE active_devices SET state = 'stopped', last_activity_at = clock_timestamp()
  WHERE name = p_device AND holder = p_holder;
  still_held := FOUND;
  DELETE FROM subscriptions
  WHERE worker_device_id = p_device AND is_temporary
    AND (still_held OR starts_with(id, p_id_prefix));
  -- Any other idle device arms it again.
  PERFORM disarm_bell();
END
$$;
