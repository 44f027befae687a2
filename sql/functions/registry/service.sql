-- Who serves which permanent subscriptions, for `status`.

-- `p_ids` are the device's permanent subscriptions that its process has not attached.
-- Writes: active_devices.
CREATE OR REPLACE FUNCTION postg_realtime.report_unattached(p_device text, p_holder bigint, p_ids text[])
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '500ms' AS $$
  UPDATE active_devices d
  SET unattached = (SELECT jsonb_object_agg(id, coalesce(d.unattached->id, to_jsonb(now()))) FROM unnest(p_ids) id)
  WHERE name = p_device AND holder = p_holder AND (p_ids <> '{}' OR unattached IS NOT NULL)
$$;

-- `lag_ms` is the age of the oldest change that some partition still needs.
CREATE OR REPLACE FUNCTION postg_realtime.shared_subscriptions()
RETURNS TABLE (name text, partitions integer, devices text[], lag_ms bigint, is_past_retention boolean)
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT s.name, coalesce(s.partitions, 1),
    ARRAY(SELECT device FROM replicas r
          WHERE subscription_id = s.id AND outdated_at IS NULL AND leases_end_at(r) > now() ORDER BY 1),
    ms_since(since), NOT snapshot_covers(needs.seen, lost) OR since < now() - retention
  FROM subscriptions s LEFT JOIN common_position(s.id) common ON true, history, config,
    LATERAL (SELECT coalesce(common.seen, s.seen)) needs(seen), oldest_unseen(needs.seen) since
  WHERE s.worker_device_id = '' AND NOT s.is_temporary ORDER BY 1
$$;

-- `device` is NULL for a shared one. Of a device of release 1.0, or in plain SQL, all count as served
-- while it is active.
CREATE OR REPLACE FUNCTION postg_realtime.unserved_subscriptions()
RETURNS TABLE (name text, device text, since timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT s.name, s.worker_device_id,
    greatest(s.created_at, coalesce((d.unattached->>s.id)::timestamptz, d.last_activity_at))
  FROM subscriptions s LEFT JOIN active_devices d ON d.name = s.worker_device_id, config
  WHERE NOT s.is_temporary AND s.worker_device_id <> '' AND (
    d.state IS DISTINCT FROM 'active' OR d.last_activity_at < now() - device_timeout OR d.unattached ? s.id)
  UNION ALL
  SELECT s.name, NULL, greatest(s.created_at, (SELECT max(renewed_at) FROM replicas WHERE subscription_id = s.id))
  FROM subscriptions s
  WHERE NOT s.is_temporary AND s.worker_device_id = '' AND NOT EXISTS (
    SELECT FROM replicas r WHERE subscription_id = s.id AND outdated_at IS NULL AND leases_end_at(r) > now())
  ORDER BY 2, 1
$$;

-- A device gets `device_timeout` to restart in. Replicas are there so that one is always running.
CREATE OR REPLACE FUNCTION postg_realtime.service_problems() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  WITH unserved AS (SELECT * FROM unserved_subscriptions())
  SELECT format('nobody serves the shared subscription %L; attach a replica, or delete it', name)
  FROM unserved WHERE device IS NULL
  UNION ALL
  SELECT format('nobody serves %s permanent subscription(s) of device %L, such as %L; attach to them, or delete them',
                count(*), device, min(name))
  FROM unserved, config WHERE device IS NOT NULL AND since < now() - device_timeout GROUP BY device
  UNION ALL
  SELECT format('the shared subscription %L is further behind than retention; serve or delete it', name)
  FROM shared_subscriptions() WHERE is_past_retention
$$;
