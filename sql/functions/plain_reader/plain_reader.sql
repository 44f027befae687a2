-- A device written in plain SQL. It shares `read_log`, `describe_table` and the subscriptions with the
-- library. Functions that evaluate conditions or policies run as the caller and keep its search_path.

-- Registers a plain-SQL device, or reports that it is alive. Returns false if it had expired, in
-- which case its temporary subscriptions are gone. It leaves an id to a library that is running.
-- Writes: active_devices.
CREATE OR REPLACE FUNCTION postg_realtime.mark_device_active(device_id text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  was active_devices;
BEGIN
  SELECT * INTO was FROM active_devices WHERE name = device_id FOR UPDATE;
  IF was.state = 'active' AND was.plain_sql THEN
    UPDATE active_devices SET last_activity_at = clock_timestamp() WHERE name = device_id;
  ELSIF was.state IS DISTINCT FROM 'active'
      OR was.last_activity_at < clock_timestamp() - (SELECT device_timeout FROM config) THEN
    PERFORM claim_device(device_id, true);
  END IF;
  RETURN was.state IS DISTINCT FROM 'expired';
END
$$;

-- Accepts that a plain-SQL device has missed changes, and moves it to the oldest that survive.
-- Writes: active_devices, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.skip_missed_events(device_id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  present_epoch bigint := sync_epoch();
BEGIN
  UPDATE active_devices d SET seen = snapshot_union(d.seen, h.resume),
    last_id = CASE WHEN snapshot_covers(d.target, h.resume) THEN d.last_id END,
    upper_id = CASE WHEN snapshot_covers(d.target, h.resume) THEN d.upper_id END,
    target = CASE WHEN snapshot_covers(d.target, h.resume) THEN d.target END
  FROM history h WHERE name = device_id AND plain_sql AND NOT snapshot_covers(d.seen, h.lost);
  UPDATE active_devices SET epoch = present_epoch WHERE name = device_id AND plain_sql;
  IF FOUND THEN
    UPDATE subscriptions SET epoch = present_epoch
    WHERE worker_device_id = device_id AND epoch <> present_epoch;
  END IF;
END
$$;

-- The columns of `p_after` that differ from `p_before`.
CREATE OR REPLACE FUNCTION postg_realtime.image_diff(p_after jsonb, p_before jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
  SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(p_after)
  WHERE value::text IS DISTINCT FROM (p_before->key)::text
$$;

-- An event as jsonb. One that jsonb cannot hold becomes a gap.
CREATE OR REPLACE FUNCTION postg_realtime.to_plain_event(p_event postg_realtime.events, p_topic text)
RETURNS postg_realtime.plain_event
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  e plain_event;
BEGIN
  e := (p_event.id, p_event.xid, p_event.table_id,
        lpad(to_hex((extract(epoch FROM p_event.time) * 1000000)::bigint), 14, '0')
          || to_hex(p_event.id),
        NULL, CASE p_event.op WHEN 'I' THEN 'INSERT' WHEN 'U' THEN 'UPDATE' WHEN 'D' THEN 'DELETE'
                              WHEN 'T' THEN 'TRUNCATE' ELSE 'GAP' END,
        NULL, NULL, NULL, NULL, NULL);
  BEGIN
    IF e.op = 'GAP' THEN
      e.row_data := '{"reason": "schema"}';
    ELSE
      e.row_data := coalesce(p_event.new, p_event.old);
      e.row_before := CASE e.op WHEN 'UPDATE' THEN p_event.old END;
      e.extra := p_event.extra;
      e.diff := image_diff(e.row_data, e.row_before);
      -- A cast can give the same JSON for different values.
      IF e.extra IS NOT NULL THEN
        e.diff := e.diff || (
          SELECT coalesce(jsonb_object_agg(key, e.row_data->key), '{}')
          FROM jsonb_object_keys(e.row_data) key
          WHERE e.extra->'new'->key IS DISTINCT FROM e.extra->'old'->key);
      END IF;
    END IF;
  EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    e.op := 'GAP';
    e.row_data := '{"reason": "unreadable"}';
    e.row_before := NULL;
  END;
  e.topic := p_topic || '.' || e.op;
  RETURN e;
END
$$;

-- Reads a plain-SQL device's next page and moves its cursor. Raises if a subscription missed changes.
-- Writes: active_devices.
CREATE OR REPLACE FUNCTION postg_realtime.read_plain_page(p_device text, p_max_rows integer)
RETURNS postg_realtime.plain_event[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  present_epoch bigint := sync_epoch();
  d active_devices;
  page events[];
  trailer json;
  lost pg_snapshot;
  reached bigint;
BEGIN
  PERFORM require_read_committed('get_events_for_subscriptions()');
  SELECT * INTO d FROM active_devices WHERE name = p_device FOR UPDATE;
  IF p_max_rows IS NULL OR p_max_rows NOT BETWEEN 1 AND 1000000 THEN
    RAISE 'batch_size must be between 1 and 1000000' USING ERRCODE = '22023';
  ELSIF d.state IS DISTINCT FROM 'active' THEN
    RAISE 'device % is %', quote_nullable(p_device), coalesce(d.state, 'unknown')
      USING ERRCODE = '55000', HINT = 'Call mark_device_active, and subscribe again.';
  ELSIF NOT d.plain_sql THEN
    RAISE 'device % is held by a running libpgrt', quote_literal(p_device)
      USING ERRCODE = '55000', HINT = 'Choose another id.';
  END IF;

  SELECT array_agg(e ORDER BY e.id) FILTER (WHERE op <> 'P'), min(e.new) FILTER (WHERE op = 'P')
  INTO page, trailer FROM read_log(
    p_device, d.holder, d.seen, d.target, coalesce(d.last_id, 0), d.upper_id,
    ARRAY(SELECT id FROM tables), p_max_rows, 9223372036854775807) e;
  lost := trailer->>5;
  IF snapshot_covers(d.seen, lost)
      OR snapshot_covers(d.target, lost) AND d.last_id >= (trailer->>6)::bigint THEN
    lost := NULL;
  END IF;
  IF d.epoch <> present_epoch OR lost IS NOT NULL THEN
    IF EXISTS (SELECT FROM subscriptions WHERE worker_device_id = p_device
                 AND (epoch <> present_epoch OR NOT snapshot_covers(seen, lost))) THEN
      RAISE 'device % has missed changes: %', quote_literal(p_device),
        CASE WHEN lost IS NULL THEN 'history was rewound' ELSE 'its position has expired' END
        USING ERRCODE = '55000',
          HINT = 'Call postg_realtime.skip_missed_events, and have subscribers refetch.';
    END IF;
  END IF;

  d.upper_id := trailer->>2;
  reached := trailer->>1;
  IF reached IS NOT NULL THEN
    d.target := trailer->>0;
  ELSE
    SELECT trailer->>0, NULL, NULL, NULL INTO d.seen, d.target, d.upper_id, reached;
  END IF;
  UPDATE active_devices
  SET epoch = present_epoch, seen = d.seen, target = d.target, last_id = reached,
      upper_id = d.upper_id, position = NULL, last_activity_at = clock_timestamp()
  WHERE name = p_device;

  RETURN ARRAY(
    SELECT to_plain_event(e, t.schema_name || '.' || t.table_name)
    FROM unnest(page) e JOIN tables t ON t.id = e.table_id);
END
$$;

-- What a role may see of a table's events. An update is left out if its new row is hidden, and loses
-- `row_before` and `diff` if its old row is. Under a policy that can judge only current rows, every
-- old row is hidden. An image that today's policies and privileges do not fit becomes a gap.
CREATE OR REPLACE FUNCTION postg_realtime.visible_plain_events(
  p_events postg_realtime.plain_event[], p_table_id integer, p_role name, p_settings jsonb
) RETURNS postg_realtime.plain_event[] LANGUAGE plpgsql SET timezone = 'UTC'
SET intervalstyle = postgres SET extra_float_digits = 1 SET bytea_output = hex SET lc_monetary = 'C'
SET datestyle = 'ISO' SET quote_all_identifiers = off AS $$
DECLARE
  -- In its own schema the role could define a better fit for an operator of the policy.
  path text := regexp_replace(current_setting('search_path'), '"?[$]user"?',
                              quote_ident(current_user::text), 'gi');
  access jsonb;
  policy jsonb;
  readable text[];
  images jsonb[];
  exact_images jsonb[];
  allowed boolean[];
  needed text[];
  image_row text;
  current_only boolean;
BEGIN
  -- Has the policy written for this search_path, and for images as jsonb in `pgrt_image`.
  PERFORM set_config('postg_realtime.plain_reader_path', coalesce(nullif(path, ''), '""'), true);
  access := postg_realtime.describe_table(p_table_id, p_role);
  PERFORM set_config('postg_realtime.plain_reader_path', '', true);
  IF access ? 'busy' THEN
    RAISE 'a subscribable table is locked' USING ERRCODE = 'lock_not_available', HINT = 'Try again.';
  ELSIF NOT access ? 'name' THEN
    RAISE '%', coalesce(access->>'ended', access->>'denied') USING ERRCODE = 'RTEND';
  END IF;
  policy := access->'policy'->'exact';
  IF policy IS NULL AND (access->'reads_all')::boolean THEN
    RETURN p_events;
  END IF;

  IF policy IS NOT NULL THEN
    images := ARRAY(SELECT unnest(ARRAY[e.row_data, e.row_before]) FROM unnest(p_events) e);
    -- What a cast gave need not read back, so the policy is given the value's text.
    exact_images := ARRAY(
      SELECT unnest(ARRAY[e.row_data || coalesce(e.extra->'new', e.extra->'old', '{}'),
                          e.row_before || coalesce(e.extra->'old', '{}')])
      FROM unnest(p_events) e);
    -- Only the columns that the policy reads are parsed, so that no other can make it raise.
    SELECT coalesce(array_agg(c->>'name'), '{}'), CASE jsonb_typeof(policy->'columns')
      WHEN 'null' THEN format('jsonb_populate_record(NULL::%s, pgrt_exact) AS %s',
                              access->>'name', access->>'bare_name')
      ELSE format('jsonb_to_record(pgrt_exact) AS %s(%spgrt_none boolean)', access->>'bare_name',
        string_agg(format('%I %s%s, ', c->>'name', c->>'type', ' COLLATE ' || (c->>'collation')), ''))
      END
    INTO needed, image_row FROM jsonb_array_elements(access->'columns') c
    WHERE policy->'columns' = 'null' OR policy->'columns' ? (c->>'name');
    -- The role and settings last only until this block is rolled back.
    BEGIN
      PERFORM set_config(key, value, true) FROM jsonb_each_text(p_settings) WHERE key LIKE '%.%';
      PERFORM set_config('search_path', path, true);
      PERFORM set_config('role', p_role, true);
      EXECUTE format(
        'SELECT array_agg(CASE WHEN pgrt_image ?& $2 THEN EXISTS (SELECT FROM %s WHERE %s) END
                          ORDER BY pgrt_n)
         FROM unnest($1, $3) WITH ORDINALITY pgrt_images(pgrt_image, pgrt_exact, pgrt_n)',
        image_row, policy->>'sql')
      INTO allowed USING images, needed, exact_images;
      RAISE USING ERRCODE = 'RTUND';
    EXCEPTION WHEN SQLSTATE 'RTUND' THEN
      NULL;
    END;
  END IF;

  current_only := access->'policy'->'current_only';
  readable := ARRAY(SELECT c->>'name' FROM jsonb_array_elements(access->'columns') c
                    WHERE (c->'readable')::boolean);
  RETURN ARRAY(
    SELECT CASE WHEN unjudged
      THEN (e.seq, e.xid, e.table_id, e.id, left(e.topic, -length(e.op)) || 'GAP', 'GAP',
            '{"reason": "schema"}', NULL, NULL, NULL, NULL)::postg_realtime.plain_event
      ELSE (e.seq, e.xid, e.table_id, e.id, e.topic, e.op, e.row_data - hidden,
            CASE WHEN old_shown THEN e.row_before - hidden END,
            CASE WHEN old_shown THEN e.diff - hidden END, NULL, NULL)::postg_realtime.plain_event END
    FROM unnest(p_events) WITH ORDINALITY e,
      LATERAL (SELECT e.op IN ('GAP', 'TRUNCATE'), allowed[2 * e.ordinality - 1]) k(rowless, shown),
      LATERAL (
        SELECT NOT rowless AND (allowed IS NOT NULL AND shown IS NULL
                 OR pg_visible_in_snapshot(e.xid, (access->>'names_reused_at')::pg_snapshot)),
               allowed IS NULL OR allowed[2 * e.ordinality] AND NOT current_only,
               ARRAY(SELECT key FROM jsonb_object_keys(e.row_data) key
                     WHERE key <> ALL (readable) AND NOT rowless)) v(unjudged, old_shown, hidden)
    WHERE allowed IS NULL OR shown AND NOT (current_only AND e.op = 'DELETE') OR rowless OR unjudged);
END
$$;

-- Matches a table's events against the subscriptions `p_ids`, which share a role, settings and SQL
-- text. If that raises, it halves them until those at fault are found, and gives each an ERROR row.
-- Writes: subscriptions, from which it removes the temporary ones at fault.
CREATE OR REPLACE FUNCTION postg_realtime.match_plain_events(
  p_events postg_realtime.plain_event[], p_ids text[]
) RETURNS SETOF postg_realtime.plain_event LANGUAGE plpgsql AS $$
DECLARE
  s record;
  matched postg_realtime.plain_event[];
  half integer := cardinality(p_ids) / 2;
  cause text;
BEGIN
  SELECT * INTO s FROM postg_realtime.all_subscriptions WHERE id = p_ids[1];
  BEGIN
    IF num_nonnulls(s.condition, s.columns, s.where_sql) > 0 THEN
      RAISE 'a plain-SQL device serves conditions_sql, but not condition or columns or where_sql'
        USING ERRCODE = 'RTEND';
    END IF;
    -- The second branch is apart so that the first can be a hash join on the condition.
    EXECUTE format(
      'WITH e AS MATERIALIZED (SELECT * FROM unnest($1)),
       s AS MATERIALIZED (SELECT * FROM postg_realtime.all_subscriptions WHERE id = ANY ($2)),
       pairs AS (
         SELECT e.seq, e.xid, s.id, s.seen
         FROM (SELECT * FROM e WHERE op NOT IN (''GAP'', ''TRUNCATE'') OFFSET 0) e JOIN s
           ON (s.ops IS NULL OR lower(e.op COLLATE "C") = ANY (s.ops)) AND (%s%s)
           AND (s.diff_only_fields IS NULL OR e.diff IS NULL OR e.diff ?| s.diff_only_fields)
         UNION ALL
         SELECT e.seq, e.xid, s.id, s.seen FROM e JOIN s
           ON e.op = ''GAP'' OR e.op = ''TRUNCATE'' AND (s.ops IS NULL OR ''truncate'' = ANY (s.ops))
         WHERE e.op IN (''GAP'', ''TRUNCATE''))
       SELECT array_agg((e.seq, e.xid, e.table_id, e.id, e.topic, e.op, e.row_data, e.row_before,
                         e.diff, ids, NULL)::postg_realtime.plain_event)
       FROM e JOIN (SELECT seq, array_agg(id) AS ids FROM pairs
                    WHERE NOT pg_visible_in_snapshot(xid, seen) GROUP BY seq) hits USING (seq)',
      coalesce(s.conditions_sql, 'true'), chr(10))
    INTO matched
    USING postg_realtime.visible_plain_events(p_events, s.table_id, s.role, s.settings), p_ids;
    RETURN QUERY SELECT * FROM unnest(matched);
    RETURN;
  EXCEPTION
    WHEN lock_not_available OR transaction_rollback OR insufficient_resources THEN
      RAISE;
    WHEN OTHERS THEN
      -- Postgres's own message could quote a row that the subscriber may not see.
      cause := CASE SQLSTATE WHEN 'RTEND' THEN SQLERRM
               ELSE format('the condition or a policy raised SQLSTATE %s', SQLSTATE) END;
  END;

  IF half > 0 THEN
    RETURN QUERY SELECT * FROM postg_realtime.match_plain_events(p_events, p_ids[:half]);
    RETURN QUERY SELECT * FROM postg_realtime.match_plain_events(p_events, p_ids[half + 1:]);
  ELSE
    DELETE FROM postg_realtime.all_subscriptions WHERE id = s.id AND is_temporary;
    RETURN QUERY
    SELECT e.seq, e.xid, e.table_id, e.id || '-error', left(e.topic, -length(e.op)) || 'ERROR',
           'ERROR', jsonb_build_object('message', cause), NULL::jsonb, NULL::jsonb, p_ids,
           NULL::jsonb
    FROM unnest(p_events) e ORDER BY e.seq LIMIT 1;
  END IF;
END
$$;

-- Reads up to `batch_size` changes for a plain-SQL device and returns, in order, those that match its
-- subscriptions. The device advances when the calling transaction commits.
CREATE OR REPLACE FUNCTION postg_realtime.get_events_for_subscriptions(
  device_name text, batch_size integer DEFAULT 250
) RETURNS TABLE (id text, topic text, row_data jsonb, row_before jsonb, diff jsonb,
                 subscription_ids text[]) LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  page postg_realtime.plain_event[] := postg_realtime.read_plain_page(device_name, batch_size);
BEGIN
  IF cardinality(page) = 0 THEN
    RETURN;
  END IF;
  RETURN QUERY
  SELECT m.id, m.topic, m.row_data, m.row_before, m.diff, array_agg(matched_id ORDER BY matched_id)
  FROM (SELECT e.table_id, array_agg(e) AS events FROM unnest(page) e GROUP BY e.table_id) changes
  JOIN (SELECT s.table_id, array_agg(s.id) AS ids FROM postg_realtime.all_subscriptions s
        WHERE s.worker_device_id = device_name
        GROUP BY s.table_id, s.role, s.settings, s.conditions_sql,
                 s.condition IS NULL AND s.columns IS NULL) groups USING (table_id),
    postg_realtime.match_plain_events(events, ids) m, unnest(m.subscription_ids) matched_id
  GROUP BY m.seq, m.id, m.topic, m.row_data, m.row_before, m.diff
  ORDER BY m.seq;
END
$$;
