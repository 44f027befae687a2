-- What must outlive a schema-only dump or an emptied table is kept in the schema itself: the applied
-- migrations, the grantees, and each table's capture settings. A record is a function named
-- record_KIND_KEY, whose body is a comment with JSON. Unlike a COMMENT, no dump leaves that out.

CREATE OR REPLACE FUNCTION postg_realtime.records(p_kind text) RETURNS TABLE (key text, value jsonb)
LANGUAGE sql STABLE AS $$
  SELECT pg_catalog.split_part(proname, '_', 3), pg_catalog.substr(prosrc, 4)::jsonb
  FROM pg_catalog.pg_proc
  WHERE proname > ('record_' || p_kind || '_')::name AND proname < ('record_' || p_kind || '_~')::name
    AND pronamespace = 'postg_realtime'::regnamespace
$$;

-- Creates or replaces a record. `p_key` has only digits and lower-case letters.
CREATE OR REPLACE FUNCTION postg_realtime.keep_record(p_kind text, p_key text, p_value jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  function_name name := concat_ws('_', 'record', p_kind, p_key);
BEGIN
  IF EXISTS (SELECT FROM pg_proc WHERE proname = function_name AND prosrc = '-- ' || p_value::text
               AND pronamespace = 'postg_realtime'::regnamespace) THEN
    RETURN;
  END IF;
  EXECUTE format(
    'CREATE OR REPLACE FUNCTION postg_realtime.%1$I() RETURNS void LANGUAGE sql AS %2$L;
     ALTER FUNCTION postg_realtime.%1$I() OWNER TO %3$s',
    function_name, '-- ' || p_value::text, schema_owner());
  PERFORM revoke_from_others(function_name);
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.drop_record(p_kind text, p_key text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE format('DROP FUNCTION postg_realtime.%I()', concat_ws('_', 'record', p_kind, p_key));
END
$$;
