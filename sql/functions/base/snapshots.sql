CREATE OR REPLACE FUNCTION postg_realtime.make_snapshot(p_xmax xid8, p_running xid8[])
RETURNS pg_snapshot LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('%s:%s:%s', coalesce(running[1], p_xmax), p_xmax,
                array_to_string(running, ','))::pg_snapshot
  FROM (SELECT ARRAY(SELECT DISTINCT x FROM unnest(p_running) x WHERE x < p_xmax ORDER BY x))
    AS sorted(running)
$$;

-- The current snapshot, with the caller's own transaction as running. Postgres leaves that one out,
-- so its later events would count as already seen.
CREATE OR REPLACE FUNCTION postg_realtime.take_snapshot() RETURNS pg_snapshot
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  snapshot pg_snapshot := pg_current_snapshot();
  own xid8 := pg_current_xact_id_if_assigned();
BEGIN
  IF pg_visible_in_snapshot(own, snapshot) THEN
    RETURN make_snapshot(pg_snapshot_xmax(snapshot),
                         ARRAY(SELECT pg_snapshot_xip(snapshot)) || own);
  END IF;
  RETURN snapshot;
END
$$;

-- A snapshot that sees one transaction more.
CREATE OR REPLACE FUNCTION postg_realtime.snapshot_with(p_snapshot pg_snapshot, p_xid xid8)
RETURNS pg_snapshot LANGUAGE sql IMMUTABLE
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT make_snapshot(greatest(pg_snapshot_xmax(p_snapshot), (number + 1)::text::xid8), ARRAY(
    SELECT running FROM pg_snapshot_xip(p_snapshot) running WHERE running <> p_xid
    UNION ALL
    SELECT generate_series(pg_snapshot_xmax(p_snapshot)::text::bigint, number - 1)::text::xid8))
  FROM (SELECT p_xid::text::bigint) own(number)
$$;

-- Whether `a` sees all that `b` sees.
CREATE OR REPLACE FUNCTION postg_realtime.snapshot_covers(a pg_snapshot, b pg_snapshot)
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_snapshot_xmax(a) >= pg_snapshot_xmax(b)
    AND NOT EXISTS (SELECT FROM pg_snapshot_xip(a) x WHERE pg_visible_in_snapshot(x, b))
$$;

-- Sees what either sees. NULL sees nothing.
CREATE OR REPLACE FUNCTION postg_realtime.snapshot_union(a pg_snapshot, b pg_snapshot)
RETURNS pg_snapshot LANGUAGE sql IMMUTABLE
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT CASE WHEN a IS NULL OR b IS NULL THEN coalesce(a, b) ELSE make_snapshot(
    greatest(pg_snapshot_xmax(a), pg_snapshot_xmax(b)),
    ARRAY(SELECT x FROM (SELECT pg_snapshot_xip(a) UNION SELECT pg_snapshot_xip(b)) running(x)
          WHERE NOT pg_visible_in_snapshot(x, a) AND NOT pg_visible_in_snapshot(x, b)))
  END
$$;
