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

-- A window's events within a range of ids. It has no SET clause, so that it is inlined.
CREATE OR REPLACE FUNCTION postg_realtime.window_events(
  p_base pg_snapshot, p_target pg_snapshot, p_after bigint, p_through bigint, p_tables integer[]
) RETURNS SETOF postg_realtime.events LANGUAGE sql STABLE AS $$
  SELECT * FROM postg_realtime.events
  WHERE id > p_after AND id <= p_through AND table_id = ANY (p_tables)
    AND pg_visible_in_snapshot(xid, p_target) AND NOT pg_visible_in_snapshot(xid, p_base)
$$;

-- Reads one page of a window: the events that `p_target` (NULL: now) sees and `p_base` does not, in
-- id order, after `p_after`, of the tables in `p_tables`. A page ends at `p_max_rows`, or with the
-- row that reaches `p_max_bytes`. `p_upper` is NULL until an earlier page has reported it.
--
-- The events come as one array per column, which is cheaper to send than rows. `progress` is
--   [target, reached, upper, epoch, holder, lost, lost_id, resume].
-- If `upper` is null the window is finished. Otherwise that is its highest id, and the page has
-- covered the ids up to `reached`.
--
-- The log's statistics are always stale, so the settings and each OFFSET 0 fix the plans.
CREATE OR REPLACE FUNCTION postg_realtime.read_log(
  p_device text, p_base pg_snapshot, p_target pg_snapshot, p_after bigint, p_upper bigint,
  p_tables integer[], p_max_rows integer, p_max_bytes bigint,
  OUT ids bigint[], OUT xids xid8[], OUT times timestamptz[], OUT table_ids integer[],
  OUT ops "char"[], OUT olds text[], OUT news text[], OUT progress json
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off SET work_mem = '16MB' SET lock_timeout = '2s' AS $$
DECLARE
  reading_epoch bigint := current_epoch();
  window_end pg_snapshot := coalesce(p_target, take_snapshot());
  first_xids xid8[] := ARRAY[pg_snapshot_xmax(p_base)];
  last_xids xid8[] := ARRAY[pg_snapshot_xmax(window_end)];
  finished xid8[];
  row_count bigint;
  bytes bigint;
  last_id bigint;
  reached bigint;
  largest bigint;
  incomplete boolean;
BEGIN
  IF p_upper IS NULL AND p_tables <> '{}' AND window_end::text <> p_base::text THEN
    IF pg_snapshot_xmin(p_base) < pg_snapshot_xmax(p_base) THEN
      finished := ARRAY(SELECT x FROM pg_snapshot_xip(p_base) x
                        WHERE pg_visible_in_snapshot(x, window_end));
      first_xids := finished || first_xids;
      last_xids := finished || last_xids;
    END IF;

    -- The upper bound is of all tables, since a later page may ask for more of them.
    SELECT count(*) FILTER (WHERE wanted), sum(size) FILTER (WHERE wanted),
           min(id) FILTER (WHERE wanted) - 1, max(id)
    INTO row_count, bytes, p_after, last_id
    FROM generate_subscripts(first_xids, 1) i, LATERAL (
      SELECT id, id > p_after AND table_id = ANY (p_tables) AS wanted,
             coalesce(octet_length(old), 0) + coalesce(octet_length(new), 0) AS size
      FROM events
      WHERE xid BETWEEN first_xids[i] AND last_xids[i] AND pg_visible_in_snapshot(xid, window_end)
      OFFSET 0) e;

    IF row_count > p_max_rows OR bytes > p_max_bytes THEN
      p_upper := last_id;
    ELSIF row_count > 0 THEN
      SELECT array_agg(id), array_agg(xid), array_agg(time), array_agg(table_id), array_agg(op),
             array_agg(old), array_agg(new)
      INTO ids, xids, times, table_ids, ops, olds, news
      FROM (
        SELECT e.* FROM generate_subscripts(first_xids, 1) i, LATERAL (
          SELECT * FROM events WHERE xid BETWEEN first_xids[i] AND last_xids[i] OFFSET 0) e
        WHERE pg_visible_in_snapshot(xid, window_end) AND id > p_after AND table_id = ANY (p_tables)
        ORDER BY id) page;
    END IF;
  END IF;

  IF p_upper IS NOT NULL THEN
    -- A long transaction's events are spread among others, so each call's scan is bounded.
    reached := least(p_upper, p_after + 200000);
    -- Images up to this size cannot overfill the page, so only larger ones need a second look.
    largest := p_max_bytes / p_max_rows / 2;
    LOOP
      SELECT array_agg(id), array_agg(xid), array_agg(time), array_agg(table_id), array_agg(op),
             array_agg(CASE WHEN octet_length(old) <= largest THEN old END),
             array_agg(CASE WHEN octet_length(new) <= largest THEN new END),
             bool_or(octet_length(old) > largest OR octet_length(new) > largest)
      INTO ids, xids, times, table_ids, ops, olds, news, incomplete
      FROM (SELECT * FROM window_events(p_base, window_end, p_after, reached, p_tables)
            ORDER BY id LIMIT p_max_rows) page;
      reached := coalesce(ids[p_max_rows], reached);
      EXIT WHEN incomplete IS NOT TRUE;

      largest := 2147483647;
      reached := coalesce((
        SELECT id FROM (
          SELECT id, sum(coalesce(octet_length(old), 0) + coalesce(octet_length(new), 0))
                       OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total
          FROM window_events(p_base, window_end, p_after, reached, p_tables)) running
        WHERE total >= p_max_bytes LIMIT 1), reached);
    END LOOP;
    p_upper := nullif(p_upper, reached);
  END IF;

  -- Read after the events, so that a truncation which hid any of them shows here.
  SELECT json_build_array(window_end, reached, p_upper, reading_epoch,
                          (SELECT holder FROM active_devices WHERE name = p_device),
                          lost, lost_id, resume)
  INTO STRICT progress FROM history WHERE only_row;
END
$$;
