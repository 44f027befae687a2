-- What is wrong with capture, for `status`. Each names a cause and its remedy.
CREATE OR REPLACE FUNCTION postg_realtime.capture_problems() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp SET jit = off AS $$
  SELECT format('table %s is not captured reliably: %s', relation, trouble)
  FROM tables t, LATERAL (SELECT CASE
    WHEN NOT active THEN problem
    WHEN NOT (table_layout(t)->'enabled')::boolean
      THEN 'its triggers are disabled; enable them, or call make_subscribable again'
    WHEN digest = table_digest(relation) THEN problem
    ELSE lost_capture(t) END) found(trouble)
  WHERE trouble IS NOT NULL AND EXISTS (SELECT FROM pg_class WHERE oid = relation)
  UNION ALL
  SELECT format('table %s is commented as subscribable but is not captured: %s', stale::regclass,
    coalesce(capture_obstacle(stale),
             format('start a device, and grant %s TRIGGER on the table', schema_owner())))
  FROM stale_tables() stale WHERE NOT EXISTS (SELECT FROM tables WHERE relation = stale AND active)
$$;
