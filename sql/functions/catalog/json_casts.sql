-- `to_json` runs the cast to json that an extension's or a user's type may have. Such a cast can
-- raise, and its result need not read back as the type.

-- Whether a value of the type, or any part of one, goes through such a cast.
CREATE OR REPLACE FUNCTION postg_realtime.has_json_cast(p_type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF p_type < 16384 THEN
    RETURN false;
  END IF;
  RETURN EXISTS (
    SELECT FROM unnest(reached_types(p_type)) type JOIN pg_cast ON castsource = type
    WHERE type >= 16384 AND casttarget = 'json'::regtype);
END
$$;

-- A value as an image holds it: its JSON or, if its cast raises, its text as a JSON string.
CREATE OR REPLACE FUNCTION postg_realtime.json_or_text(p_value anyelement) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN to_json(p_value);
EXCEPTION WHEN OTHERS OR assert_failure THEN
  RETURN to_json(format('%s', p_value));
END
$$;
