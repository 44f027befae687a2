-- Appends a truncation or a gap. Row changes do not come through here: see `append_statement`.
-- Writes: the log.
CREATE OR REPLACE FUNCTION postg_realtime.append_event(p_table_id integer, p_op "char",
                                                       p_detail text DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  event_id bigint := nextval('event_ids');
BEGIN
  EXECUTE format('INSERT INTO events_%s VALUES ($1, $2, clock_timestamp(), $3, $4, NULL, $5)',
                 coalesce(pg_sequence_last_value('current_slot'), 0))
  USING event_id, pg_current_xact_id(), p_table_id, p_op, p_detail;
  RETURN event_id;
END
$$;

-- Reads one page of a window: the events that `p_target` (NULL: now) sees and `p_base` does not, in
-- id order, after `p_after`, of the tables in `p_tables`. A page ends at `p_max_rows`, or with the
-- row that reaches `p_max_bytes`. `p_upper` is NULL until an earlier page has reported it.
--
-- The last row has op '.', and in `new` the JSON array
--   [target, scanned, upper, epoch, holder, lost, lost_id, resume].
-- If `upper` is null the window is finished. Otherwise that is its highest id, and a page that
-- reached neither limit has covered the ids up to `scanned`.
--
-- The log's statistics are always stale, so the settings and each `id + 0` fix the plans.
CREATE OR REPLACE FUNCTION postg_realtime.read_log(
  p_device text, p_base pg_snapshot, p_target pg_snapshot, p_after bigint, p_upper bigint,
  p_tables integer[], p_max_rows integer, p_max_bytes bigint
) RETURNS SETOF postg_realtime.events LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off SET work_mem = '16MB' SET lock_timeout = '2s' AS $$
DECLARE
  reading_epoch bigint := current_epoch();
  window_end pg_snapshot := coalesce(p_target, take_snapshot());
  first_xids xid8[] := ARRAY[pg_snapshot_xmax(p_base)];
  last_xids xid8[] := ARRAY[pg_snapshot_xmax(window_end)];
  finished xid8[];
  scanned bigint;
BEGIN
  IF p_upper IS NULL AND p_tables <> '{}' AND window_end::text <> p_base::text THEN
    IF pg_snapshot_xmin(p_base) < pg_snapshot_xmax(p_base) THEN
      finished := ARRAY(SELECT x FROM pg_snapshot_xip(p_base) x
                        WHERE pg_visible_in_snapshot(x, window_end));
      first_xids := finished || first_xids;
      last_xids := finished || last_xids;
    END IF;

    -- Most windows fit in one page.
    RETURN QUERY
    SELECT id, xid, time, table_id, op, old, new FROM (
      SELECT *, count(*) OVER () AS total_rows,
             sum(coalesce(octet_length(old), 0) + coalesce(octet_length(new), 0)) OVER () AS bytes
      FROM (
        SELECT e.* FROM generate_subscripts(first_xids, 1) i, LATERAL (
          SELECT * FROM events WHERE xid BETWEEN first_xids[i] AND last_xids[i] OFFSET 0) e
        WHERE pg_visible_in_snapshot(xid, window_end) AND id + 0 > p_after
          AND table_id = ANY (p_tables)
        LIMIT p_max_rows + 1) probe
    ) measured
    WHERE total_rows <= p_max_rows AND bytes <= p_max_bytes
    ORDER BY id;

    IF NOT FOUND THEN
      -- The upper bound is of all tables, since a later page may ask for more of them.
      SELECT min(id) FILTER (WHERE id > p_after AND table_id = ANY (p_tables)) - 1, max(id)
      INTO p_after, p_upper
      FROM generate_subscripts(first_xids, 1) i, LATERAL (
        SELECT id, xid, table_id FROM events
        WHERE xid BETWEEN first_xids[i] AND last_xids[i] OFFSET 0) e
      WHERE pg_visible_in_snapshot(xid, window_end);
      IF p_after IS NULL THEN
        p_upper := NULL;
      END IF;
    END IF;
  END IF;

  IF p_upper IS NOT NULL THEN
    -- A long transaction's events are spread among others, so each call's scan is bounded.
    scanned := least(p_upper, p_after + 200000);
    RETURN QUERY
    SELECT id, xid, time, table_id, op, old, new FROM (
      SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
      FROM (
        SELECT *, coalesce(octet_length(old), 0) + coalesce(octet_length(new), 0) AS size
        FROM events
        WHERE id > p_after AND id <= scanned AND table_id = ANY (p_tables)
          AND pg_visible_in_snapshot(xid, window_end) AND NOT pg_visible_in_snapshot(xid, p_base)
        ORDER BY id LIMIT p_max_rows) ordered
    ) measured
    WHERE bytes_before < p_max_bytes;
  END IF;

  -- Read after the events, so that a truncation which hid any of them shows here.
  RETURN QUERY
  SELECT NULL::bigint, NULL::xid8, NULL::timestamptz, NULL::integer, '.'::"char", NULL::text,
         json_build_array(window_end, scanned, p_upper, reading_epoch,
                          (SELECT holder FROM active_devices WHERE name = p_device),
                          lost, lost_id, resume)::text
  FROM history WHERE only_row;
END
$$;
