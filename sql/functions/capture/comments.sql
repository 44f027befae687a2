-- A table's comment can ask for capture. When capture ends, the comment of that moment is
-- dismissed, and only commenting again, even with the same words, starts capture anew.
--
-- A comment is known by its catalog row's `xmin`. A restore or pg_upgrade writes all such rows
-- again, so after one the text decides, until the dismissal has been renewed.

-- Without a SET clause, so that it is inlined.
CREATE OR REPLACE FUNCTION postg_realtime.asks_for_capture(p_comment text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
  SELECT p_comment OPERATOR(pg_catalog.~)
    '(?n)^[[:space:]]*@behaviou?r([[:blank:]].*)?[[:blank:]][+]?subscribable([[:space:]]|$)'
$$;

-- Changes when the catalogs are written again, and hardly ever otherwise.
CREATE OR REPLACE FUNCTION postg_realtime.catalog_generation() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT concat(oid, ':', xmin) FROM pg_type WHERE oid = 'postg_realtime.tables'::regtype
$$;

-- The tables that are not captured although their comments ask for it: all, or just `p_table`.
CREATE OR REPLACE FUNCTION postg_realtime.awaiting_capture(p_table oid DEFAULT NULL)
RETURNS SETOF oid LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET enable_seqscan = off SET jit = off AS $$
BEGIN
  RETURN QUERY
  SELECT objoid FROM (
    SELECT objoid, d.xmin::text AS version, description, t.*
    FROM pg_description d LEFT JOIN tables t ON t.relation = objoid
    WHERE objoid BETWEEN coalesce(p_table, 16384) AND coalesce(p_table, 4294967295)
      AND classoid = 'pg_class'::regclass AND objsubid = 0 AND t.active IS NOT TRUE OFFSET 0) idle
  WHERE asks_for_capture(description) AND CASE
    WHEN dismissed_comment IS NULL THEN true
    WHEN dismissed_in = catalog_generation() THEN version <> dismissed_comment
    ELSE description <> dismissed_text END;
END
$$;

-- Writes: tables.
CREATE OR REPLACE FUNCTION postg_realtime.dismiss_comment(p_table regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  UPDATE tables SET (dismissed_comment, dismissed_text, dismissed_in) = (
    SELECT xmin::text, description, catalog_generation() FROM pg_description
    WHERE objoid = p_table AND classoid = 'pg_class'::regclass AND objsubid = 0)
  WHERE relation = p_table
$$;

-- The tables whose comments were dismissed before the catalogs were written again.
CREATE OR REPLACE FUNCTION postg_realtime.outdated_dismissals() RETURNS SETOF oid
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT relation::oid FROM tables
  WHERE relation IS NOT NULL AND dismissed_comment IS NOT NULL
    AND dismissed_in IS DISTINCT FROM (SELECT catalog_generation())
$$;

-- All tables whose comments ask for capture, dismissed or not.
CREATE OR REPLACE FUNCTION postg_realtime.commented_tables()
RETURNS TABLE (relation regclass, comment_version text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT objoid::regclass, xmin::text FROM pg_description
  WHERE objoid >= 16384 AND classoid = 'pg_class'::regclass AND objsubid = 0
    AND asks_for_capture(description)
$$;
