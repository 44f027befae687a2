-- A change's context: settings of its writer, which say who made it.

-- Why a setting cannot be captured, or NULL if it can. Reading it must never fail a write, as
-- reading one of the server's own could.
CREATE OR REPLACE FUNCTION postg_realtime.context_obstacle(p_name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  word CONSTANT text := '([A-Za-z_]|[^\x01-\x7f])([A-Za-z0-9_$]|[^\x01-\x7f])*';
  folded text := lower(p_name COLLATE "C");
BEGIN
  IF folded IN ('application_name', 'role', 'session_authorization') THEN
    RETURN NULL;
  ELSIF p_name IS NULL OR p_name COLLATE "C" !~ format('^%1$s([.]%1$s)+$', word) THEN
    RETURN 'use a name with a dot, such as app.user_id, or application_name, role or session_authorization';
  ELSIF starts_with(folded, 'postg_realtime.') THEN
    RETURN 'it is one of libpgrt''s own';
  END IF;
  -- pg_settings hides those that the caller may not read, for which this raises.
  PERFORM current_setting(p_name, true);
  RETURN (SELECT 'it belongs to an extension' FROM pg_settings WHERE lower(name COLLATE "C") = folded);
END
$$;

-- Replaces the settings that a table captures. Its triggers stay, and nobody gets a gap.
-- Writes: tables; capture functions.
CREATE OR REPLACE FUNCTION postg_realtime.set_context(p_table regclass, p_context text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  names text[] := nullif(ARRAY(SELECT DISTINCT name COLLATE "C" FROM unnest(p_context) name ORDER BY 1), '{}');
  setting text;
  t tables;
BEGIN
  IF cardinality(names) > 32 THEN
    RAISE 'context names % settings, which is more than the limit of 32', cardinality(names)
      USING ERRCODE = '22023';
  END IF;
  FOREACH setting IN ARRAY coalesce(names, '{}') LOOP
    IF context_obstacle(setting) IS NOT NULL THEN
      RAISE 'context cannot hold the setting %: %', quote_nullable(setting), context_obstacle(setting)
        USING ERRCODE = '22023';
    END IF;
  END LOOP;
  UPDATE tables SET context = names WHERE relation = p_table AND context IS DISTINCT FROM names
  RETURNING * INTO t;
  IF FOUND THEN
    PERFORM apply_capture(t, installed_row_filter(t, 'insert'), installed_row_filter(t, 'delete'),
                          false, 10);
  END IF;
END
$$;

-- An expression for a change's `extra`: that of `p_extra` with the table's context added. Either may
-- be absent, and if both are it is NULL. Once a setting has been set and reset, Postgres gives it as
-- '', so that counts as unset.
CREATE OR REPLACE FUNCTION postg_realtime.with_context(p_table postg_realtime.tables, p_extra text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN members IS NULL THEN p_extra
    WHEN p_extra IS NULL THEN format('json_build_object(''context'', json_build_object(%s))::text', members)
    ELSE format('(coalesce(%s, ''{}'')::jsonb
                   || jsonb_build_object(''context'', jsonb_build_object(%s)))::text', p_extra, members) END
  FROM (SELECT string_agg(format('%1$L, nullif(current_setting(%1$L, true), '''')', name), ', ')
        FROM unnest(p_table.context) name) settings(members)
$$;
