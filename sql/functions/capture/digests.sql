-- A table's digest changes whenever its layout or its capture might have. It is made of the
-- versions of catalog rows: `xmin`, and `ctid` for a row that one transaction changes twice.

-- Each catalog is read once, by its index, and hashes are added up, which needs no order. There is
-- no row for a table that does not exist.
CREATE OR REPLACE FUNCTION postg_realtime.table_digests(p_tables oid[])
RETURNS TABLE (relation oid, digest text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_mergejoin = off SET jit = off AS $$
BEGIN
  RETURN QUERY
  WITH RECURSIVE descendants(root, relid) AS (
    SELECT inhparent, inhrelid FROM pg_inherits WHERE inhparent = ANY (p_tables)
    UNION ALL
    SELECT root, inhrelid FROM descendants,
      LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = relid OFFSET 0) children
  ), attributes(root, hash, user_types) AS (
    SELECT attrelid, hash_array_extended(array_agg(xmin), hash_array_extended(array_agg(ctid), 0)),
           array_agg(atttypid) FILTER (WHERE atttypid >= 16384)
    FROM pg_attribute WHERE attrelid = ANY (p_tables) AND attnum > 0 GROUP BY attrelid
  ), types(roots, hash) AS MATERIALIZED (
    SELECT array_agg(root), type_hash(type) FROM attributes, unnest(user_types) type GROUP BY type
  ), hashes(root, hash) AS (
    SELECT root, hash FROM attributes
    UNION ALL
    SELECT unnest(roots), hash FROM types
    UNION ALL
    SELECT oid, row_hash(xmin, ctid) # (SELECT row_hash(xmin, ctid) FROM pg_namespace n
                                        WHERE n.oid = relnamespace)
    FROM pg_class WHERE oid = ANY (p_tables)
    UNION ALL
    SELECT tgrelid, row_hash(xmin, ctid) FROM pg_trigger WHERE tgrelid = ANY (p_tables)
    UNION ALL
    SELECT indrelid, indexrelid::bigint FROM pg_index
    WHERE indrelid = ANY (p_tables) AND indisprimary
    UNION ALL
    SELECT root, hash FROM descendants, LATERAL (
      SELECT row_hash(xmin, ctid) FROM pg_class WHERE oid = relid
      UNION ALL
      SELECT row_hash(xmin, ctid) FROM pg_trigger WHERE tgrelid = relid OFFSET 0) rows(hash))
  SELECT root, sum(hash)::text FROM hashes GROUP BY root;
END
$$;

-- Without a SET clause, so that it is inlined.
CREATE OR REPLACE FUNCTION postg_realtime.row_hash(p_xmin xid, p_ctid tid) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.hash_array_extended(ARRAY[p_xmin], pg_catalog.hashtidextended(p_ctid, 0))
$$;

-- Covers a type and all that it is made of: owners, labels and casts to json.
CREATE OR REPLACE FUNCTION postg_realtime.type_hash(p_type oid) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN (
    SELECT bit_xor(hash) FROM unnest(reached_types(p_type)) type, LATERAL (
      SELECT row_hash(xmin, ctid) FROM pg_type WHERE oid = type
      UNION ALL
      SELECT row_hash(xmin, ctid) FROM pg_enum WHERE enumtypid = type
      UNION ALL
      SELECT row_hash(xmin, ctid) FROM pg_cast
      WHERE castsource = type AND casttarget = 'json'::regtype OFFSET 0) rows(hash));
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.table_digest(p_table regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN coalesce((SELECT digest FROM table_digests(ARRAY[p_table])), '');
END
$$;
