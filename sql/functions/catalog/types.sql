-- What a column's type means for its JSON.

-- A type, and those that it is made of at any depth.
CREATE OR REPLACE FUNCTION postg_realtime.reached_types(p_type oid) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  IF p_type < 16384 THEN
    RETURN ARRAY[p_type];
  END IF;
  RETURN ARRAY(
    WITH RECURSIVE reached(type) AS (
      SELECT p_type
      UNION
      SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(
        SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0))
      FROM reached JOIN pg_type ON oid = type)
    SELECT type FROM reached);
END
$$;

-- Whether no setting but `timezone` and `extra_float_digits` affects a type's JSON.
CREATE OR REPLACE FUNCTION postg_realtime.is_plain_type(p_type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_type WHERE oid = p_type AND (
      typtype = 'e'
      OR oid = ANY ('{bool, int2, int4, int8, numeric, float4, float8, text, varchar, bpchar, name,
                      uuid, json, jsonb, date, time, timetz, timestamp, timestamptz, inet, cidr,
                      macaddr, bit, varbit, tsvector, int4range, int8range, numrange}'::regtype[])
      OR CASE WHEN typtype = 'd' THEN is_plain_type(typbasetype)
              WHEN typcategory = 'A' THEN is_plain_type(typelem) END));
END
$$;
