-- Triggers that call a table's capture functions from elsewhere, as a copy of the table's DDL does.
-- The truncate trigger that a detached partition keeps is expected, and so left out.
CREATE OR REPLACE FUNCTION postg_realtime.stray_triggers()
RETURNS TABLE (relation regclass, name name, table_id integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT tgrelid::regclass, tgname, t.id
  FROM pg_proc p JOIN pg_trigger ON tgfoid = p.oid
  JOIN tables t ON t.id = substring(proname FROM '^(?:capture|image)_([0-9]+)_')::integer
  WHERE pronamespace = 'postg_realtime'::regnamespace AND tgparentid = 0
    AND tgargs <> 'G'::bytea || decode('00', 'hex')
    AND (tgrelid IS DISTINCT FROM t.relation OR NOT starts_with(tgname, format('!pgrt_%s_', t.id)))
$$;

-- What is wrong with capture, for `status`. Each names a cause and its remedy.
CREATE OR REPLACE FUNCTION postg_realtime.capture_problems() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp SET jit = off AS $$
  WITH changed AS MATERIALIZED (
    SELECT id, table_layout(t) AS layout FROM changed_tables() t
  ), present AS MATERIALIZED (
    SELECT t, c.id IS NOT NULL AS unnoticed, coalesce(c.layout, t.layout) AS layout
    FROM tables t LEFT JOIN changed c USING (id)
    WHERE EXISTS (SELECT FROM pg_class WHERE oid = relation))
  SELECT format('table %s is not captured reliably: %s', (t).relation, trouble)
  FROM present, LATERAL (SELECT CASE
    WHEN NOT (t).active THEN (t).problem
    WHEN unnoticed THEN coalesce(name_conflict(t), lost_capture(t), disabled_capture(layout))
    ELSE coalesce(disabled_capture(layout), (t).problem) END OFFSET 0) found(trouble)
  WHERE trouble IS NOT NULL
  UNION ALL
  SELECT format('table %s is captured without %s, which its column list named and it no longer '
                'has; call make_subscribable with the columns that you want now', (t).relation,
                string_agg(quote_ident(name), ', ' ORDER BY name))
  FROM present, unnest((t).lost_columns || vanished_columns(t, layout)) name
  WHERE (t).active AND (t).columns IS NOT NULL GROUP BY (t).relation
  UNION ALL
  SELECT format('table %s is commented as subscribable but is not captured: %s', waiting::regclass,
    coalesce(capture_obstacle(waiting),
             format('start a device, and grant %s TRIGGER on the table', schema_owner())))
  FROM awaiting_capture() waiting
  UNION ALL
  SELECT format('table %s has stray copies of the capture triggers of %I.%I; as its owner, run %s',
                s.relation, schema_name, table_name,
                string_agg(format('DROP TRIGGER %I ON %s;', name, s.relation), ' ' ORDER BY name))
  FROM stray_triggers() s JOIN tables t ON t.id = table_id
  GROUP BY s.relation, schema_name, table_name
$$;
