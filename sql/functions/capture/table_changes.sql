-- Without a superuser there are no event triggers, so changes to tables are found by reading the
-- catalogs. Each is then written to the log as a gap, where every reader meets it in order, even
-- one that resumes much later.

-- Cheap to compute, and changes whenever the table's layout or capture might have.
CREATE OR REPLACE FUNCTION postg_realtime.table_digest(p_table regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  tree oid[] := table_tree(p_table);
BEGIN
  RETURN md5(concat_ws('/',
    ARRAY(SELECT concat(c.oid, ':', c.xmin, ':', c.cmin, ':', n.xmin)
          FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
          WHERE c.oid = ANY (tree) ORDER BY c.oid),
    ARRAY(SELECT concat(xmin, ':', attname, ':', atttypid, CASE WHEN atttypid >= 16384 THEN (
            SELECT sum(hashtextextended(enumlabel, oid::bigint)) FROM pg_enum
            WHERE enumtypid = ANY (ARRAY(SELECT unnest(reached_types(atttypid))))) END)
          FROM pg_attribute WHERE attrelid = p_table AND attnum > 0 ORDER BY attnum),
    ARRAY(SELECT concat(xmin, tgenabled) FROM pg_trigger WHERE tgrelid = ANY (tree) ORDER BY oid),
    ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = p_table AND indisprimary),
    ARRAY(SELECT oid FROM pg_cast WHERE oid >= 16384 ORDER BY oid)));
END
$$;

-- By relation, the catalog row versions of a table's row triggers. They show that a trigger was
-- disabled, or a partition detached, even if that has been undone since.
CREATE OR REPLACE FUNCTION postg_realtime.trigger_versions(p_table postg_realtime.tables)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT coalesce(jsonb_object_agg(tgrelid, versions), '{}') FROM (
    SELECT tgrelid, string_agg(xmin::text, ',' ORDER BY tgname) AS versions FROM pg_trigger
    WHERE tgrelid IN (SELECT unnest(postg_realtime.table_tree(p_table.relation)))
      AND starts_with(tgname, format('!pgrt_%s_', p_table.id))
      AND tgname <> format('!pgrt_%s_truncate', p_table.id)
    GROUP BY tgrelid) relations
$$;

-- Whether two objects have different values under some key that both have.
CREATE OR REPLACE FUNCTION postg_realtime.disagree(a jsonb, b jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (SELECT FROM jsonb_each(a) WHERE value <> b->key)
$$;

-- What subscribers' copies depend on.
CREATE OR REPLACE FUNCTION postg_realtime.table_layout(p_table postg_realtime.tables) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
  SELECT jsonb_build_object(
    'oid', c.oid, 'name', c.oid::regclass,
    'files', (SELECT jsonb_object_agg(oid, relfilenode) FROM pg_class WHERE oid = ANY (tree)),
    'triggers', postg_realtime.trigger_versions(p_table),
    'key', ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid
                   AND attname = ANY (postg_realtime.key_columns(c.oid)) ORDER BY 1),
    'partitions', tree[2:],
    -- Truncating a partition that has no trigger for it yet shows only in its file.
    'unguarded', (
      SELECT coalesce(jsonb_object_agg(p.oid, p.relfilenode), '{}') FROM pg_class p
      WHERE p.oid = ANY (tree[2:]) AND NOT EXISTS (
        SELECT FROM pg_trigger
        WHERE tgrelid = p.oid AND tgname = format('!pgrt_%s_truncate', p_table.id))),
    'enabled', NOT EXISTS (
      SELECT FROM pg_trigger
      WHERE tgrelid = ANY (tree) AND starts_with(tgname, format('!pgrt_%s_', p_table.id))
        AND tgenabled <> 'A' AND (tgenabled <> 'O' OR p_table.capture_replicated)),
    'columns', (
      SELECT coalesce(jsonb_object_agg(attnum, jsonb_build_object(
        'name', attname, 'type', ARRAY[atttypid::bigint, atttypmod, attcollation::bigint],
        'version', xmin::text, 'virtual', attgenerated = 'v',
        'plain', postg_realtime.is_plain_type(atttypid),
        'json_cast', postg_realtime.has_json_cast(atttypid),
        'expression', (SELECT md5(adbin::text) FROM pg_attrdef
                       WHERE adrelid = attrelid AND adnum = attnum AND attgenerated <> ''),
        'labels', (SELECT coalesce(jsonb_object_agg(oid, enumlabel), '{}') FROM pg_enum
                   WHERE enumtypid IN (
                     SELECT unnest(postg_realtime.reached_types(atttypid)))))), '{}')
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
  FROM pg_class c, postg_realtime.table_tree(c.oid) tree WHERE c.oid = p_table.relation
$$;

-- Also keeps which column each name has meant, and a snapshot from when one last came to mean
-- another. Images older than that cannot be judged by today's privileges and policies.
-- Writes: tables.
CREATE OR REPLACE FUNCTION postg_realtime.record_layout(p_table postg_realtime.tables,
                                                        p_digest text, p_layout jsonb)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  UPDATE tables t
  SET digest = p_digest, layout = p_layout, spellings = column_spellings(relation),
      column_numbers = column_numbers || numbers,
      names_reused_at = CASE
        WHEN layout->'oid' = p_layout->'oid' AND disagree(column_numbers, numbers)
        THEN take_snapshot() ELSE names_reused_at END,
      columns = p_table.columns, schema_name = nspname, table_name = relname,
      problem = coalesce(p_table.problem, CASE WHEN NOT (p_layout->'enabled')::boolean THEN
        'its triggers are disabled; enable them, or call make_subscribable again' END)
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
    (SELECT coalesce(jsonb_object_agg(value->>'name', key), '{}')
     FROM jsonb_each(p_layout->'columns')) present(numbers)
  WHERE t.id = p_table.id AND c.oid = t.relation
$$;

-- Appends the gap, if any, that a change of layout calls for. Writes: the log.
CREATE OR REPLACE FUNCTION postg_realtime.announce_layout(p_table postg_realtime.tables,
                                                          p_layout jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  was jsonb := p_table.layout;
  -- Then the capture function names its columns, and has missed any that were added.
  listed boolean := p_table.columns IS NULL AND p_layout @? '$.columns.* ? (@.virtual == true)';
  -- Then the capture function has left settings open that a column of another type depends on.
  plain boolean := p_table.columns IS NULL AND NOT was @? '$.columns.* ? (@.plain == false)';
  changed jsonb;
  dropped jsonb;
BEGIN
  IF (was->'name', was->'key', was->'enabled')
        IS DISTINCT FROM (p_layout->'name', p_layout->'key', p_layout->'enabled')
      OR disagree(was->'triggers', p_layout->'triggers')
      OR disagree(was->'unguarded', p_layout->'files')
      OR NOT (p_layout->'partitions') @> (was->'partitions')
      OR EXISTS (SELECT FROM jsonb_array_elements_text(p_layout->'partitions') p
                 WHERE NOT (was->'partitions') ? p AND brought_rows(p_table.id, p::oid)) THEN
    PERFORM append_event(p_table.id, 'G');
    RETURN;
  END IF;

  SELECT jsonb_agg(name) FILTER (WHERE n.value IS NOT NULL),
         jsonb_agg(name) FILTER (WHERE n.value IS NULL)
  INTO changed, dropped
  FROM jsonb_each(was->'columns') o FULL JOIN jsonb_each(p_layout->'columns') n USING (key),
    LATERAL (SELECT o.value->>'name' UNION SELECT n.value->>'name') names(name)
  WHERE name IS NOT NULL AND CASE
    WHEN n.value IS NULL THEN true
    -- A new column matters if it was captured wrongly, or has the name of a dropped one.
    WHEN o.value IS NULL THEN listed OR plain AND n.value->'plain' = 'false' OR jsonb_path_exists(
      was, '$.columns.* ? (@.name == $name)', jsonb_build_object('name', name))
    -- A layout that an earlier release stored lacks some keys.
    ELSE disagree(o.value - '{version,labels}'::text[], n.value)
      OR NOT (n.value->'labels') @> (o.value->'labels')
      -- ALTER TYPE ... USING can rewrite values and keep their type.
      OR o.value->'version' <> n.value->'version' AND disagree(was->'files', p_layout->'files')
  END;
  IF changed IS NOT NULL OR dropped IS NOT NULL THEN
    PERFORM append_event(p_table.id, 'G', jsonb_build_object(
      'changed', coalesce(changed, '[]'), 'dropped', coalesce(dropped, '[]'))::text);
  END IF;
END
$$;

-- Why a table that was captured no longer is, or NULL.
CREATE OR REPLACE FUNCTION postg_realtime.lost_capture(p_table postg_realtime.tables) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT coalesce(capture_obstacle(p_table.relation), (
    SELECT 'one of its triggers was dropped or renamed; call make_subscribable again'
    FROM wanted_triggers(p_table, has_stage(p_table.id, 'image'), NULL, NULL)
    WHERE relation = p_table.relation
      AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = name)
    LIMIT 1))
$$;

-- Catches up with whatever has happened to one table. Writes: tables, the log; capture functions.
CREATE OR REPLACE FUNCTION postg_realtime.notice_table_changes(p_table_id integer,
                                                               p_lock_attempts integer)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp
SET client_min_messages = warning AS $$
DECLARE
  t tables;
  digest text;
  layout jsonb;
  obstacle text;
BEGIN
  SELECT * INTO t FROM tables WHERE id = p_table_id;
  digest := table_digest(t.relation);
  IF NOT t.active OR digest = t.digest THEN
    RETURN;
  END IF;

  layout := table_layout(t);
  IF layout IS NULL THEN
    EXECUTE drop_capture_ddl(t.id);
    PERFORM end_capture(t.id, NULL);
    RETURN;
  END IF;
  obstacle := lost_capture(t);
  IF obstacle IS NOT NULL THEN
    PERFORM end_capture(t.id, obstacle);
    RETURN;
  END IF;

  -- After a restore the numbers in the old layout mean nothing, and everybody gets a gap anyway.
  IF layout->'oid' = t.layout->'oid' THEN
    PERFORM announce_layout(t, layout);
    IF t.columns IS NOT NULL THEN
      t.columns := ARRAY(
        SELECT layout->'columns'->key->>'name' FROM jsonb_each(t.layout->'columns')
        WHERE value->>'name' = ANY (t.columns) AND layout->'columns' ? key ORDER BY 1);
    END IF;
  END IF;
  DELETE FROM first_rows WHERE table_id = t.id;

  t.problem := NULL;
  BEGIN
    PERFORM apply_capture(t, installed_row_filter(t, 'insert'), installed_row_filter(t, 'delete'),
                          false, p_lock_attempts);
    IF disagree(layout->'unguarded', table_layout(t)->'files') THEN
      PERFORM append_event(t.id, 'G');
    END IF;
    layout := layout || jsonb_build_object('triggers', trigger_versions(t), 'unguarded', '{}'::jsonb);
  EXCEPTION
    WHEN lock_not_available THEN
      digest := NULL;
    WHEN insufficient_privilege THEN
      t.problem := format('its triggers are out of date (%s); grant %s the right to create them',
                          SQLERRM, schema_owner());
  END;
  PERFORM record_layout(t, digest, layout);
END
$$;

-- The tables that `sync_table` has work for.
CREATE OR REPLACE FUNCTION postg_realtime.stale_tables() RETURNS SETOF oid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT relation::oid FROM tables WHERE active AND digest IS DISTINCT FROM table_digest(relation)
  UNION ALL
  SELECT relation::oid FROM commented_tables() c LEFT JOIN tables t USING (relation)
  WHERE t.active IS NOT TRUE AND t.dismissed_comment IS DISTINCT FROM c.comment_version;
END
$$;

-- Notices a subscribable table's changes, or starts capture if its comment asks for it. Gives up
-- with lock_not_available rather than wait long.
CREATE OR REPLACE FUNCTION postg_realtime.sync_table(p_table oid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '200ms' AS $$
DECLARE
  t tables;
BEGIN
  SELECT * INTO t FROM tables WHERE relation = p_table;
  IF t.active AND t.digest = table_digest(p_table) THEN
    RETURN;
  END IF;
  PERFORM pg_advisory_xact_lock(x'70677275'::integer, p_table::integer);
  SELECT * INTO t FROM tables WHERE relation = p_table;
  IF t.active THEN
    PERFORM notice_table_changes(t.id, 1);
  ELSIF EXISTS (SELECT FROM commented_tables() WHERE relation = p_table
                  AND comment_version IS DISTINCT FROM t.dismissed_comment) THEN
    PERFORM start_capture(p_table, t.row_filter, t.columns, coalesce(t.capture_replicated, false),
                          coalesce(t.check_rls, true), 'pg_catalog, pg_temp', 2);
  END IF;
END
$$;
