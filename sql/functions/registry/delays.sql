-- What holds a device's subscriptions back, as the device reports it with its heartbeats.

-- `p_delays` is an array of {"cause": text, "subscriptions": count, "for_ms": age}.
-- Writes: active_devices.
CREATE OR REPLACE FUNCTION postg_realtime.report_delays(p_device text, p_holder bigint,
                                                        p_delays jsonb)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '2s' AS $$
  UPDATE active_devices SET delays = nullif(p_delays, '[]')
  WHERE name = p_device AND holder = p_holder AND delays IS DISTINCT FROM nullif(p_delays, '[]')
$$;

-- For `status`.
CREATE OR REPLACE FUNCTION postg_realtime.delay_problems() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT format('device %s has held back %s subscription(s) for %s s: %s', quote_literal(name),
                delay->'subscriptions', (delay->'for_ms')::bigint / 1000, delay->>'cause')
  FROM active_devices, config, jsonb_array_elements(delays) delay
  WHERE state = 'active' AND last_activity_at >= now() - device_timeout
  ORDER BY name
$$;
