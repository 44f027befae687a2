-- Finds the tables that `sync_table` has work for. Every device asks at each heartbeat.

-- The captured tables that `notice_table_changes` has work for.
CREATE OR REPLACE FUNCTION postg_realtime.changed_tables() RETURNS SETOF postg_realtime.tables
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp SET jit = off AS $$
BEGIN
  -- A set difference takes linear time, whatever the planner believes about the sizes.
  RETURN QUERY SELECT * FROM tables WHERE active AND relation = ANY (ARRAY(
    (SELECT relation FROM (
       SELECT relation::oid, digest FROM tables WHERE active
       EXCEPT
       SELECT * FROM table_digests(ARRAY(SELECT relation::oid FROM tables WHERE active))) differing)
    UNION
    SELECT relation FROM tables t
    WHERE former_names IS NOT NULL AND (SELECT count(*) FROM taken_names(t)) > 0)::regclass[]);
END
$$;

-- Changes with any committed change to what `look_at_tables` reads, since a row's new version has a
-- new `xmin`. Reading whole catalogs this way costs less for each row than looking rows up.
CREATE OR REPLACE FUNCTION postg_realtime.catalog_fingerprint() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET synchronize_seqscans = off SET max_parallel_workers_per_gather = 0 SET jit = off AS $$
BEGIN
  RETURN hash_array_extended(ARRAY(
    SELECT xmin FROM pg_class UNION ALL SELECT xmin FROM pg_attribute
    UNION ALL SELECT xmin FROM pg_namespace UNION ALL SELECT xmin FROM pg_inherits
    UNION ALL SELECT xmin FROM pg_trigger UNION ALL SELECT xmin FROM pg_index
    UNION ALL SELECT xmin FROM pg_type UNION ALL SELECT xmin FROM pg_enum
    UNION ALL SELECT xmin FROM pg_cast UNION ALL SELECT xmin FROM pg_description
    UNION ALL SELECT xmin FROM tables), 0);
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.look_at_tables() RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT relation::oid FROM changed_tables()
               UNION ALL (SELECT awaiting_capture() UNION SELECT outdated_dismissals()));
END
$$;

-- Stores what a look finds with the fingerprint of the same snapshot. A transaction that has written
-- does not, as it could change a row again under the same `xmin`.
-- Writes: last_look.
CREATE OR REPLACE FUNCTION postg_realtime.store_look() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF pg_current_xact_id_if_assigned() IS NULL
      AND pg_try_advisory_xact_lock(x'70677275'::integer, 0) THEN
    DELETE FROM last_look;
    INSERT INTO last_look SELECT catalog_fingerprint(), look_at_tables(), clock_timestamp();
  END IF;
END
$$;

-- Where captured tables make up much of the catalogs, a stored look serves all devices for as long
-- as the fingerprint stays. The caller may be read-only, so a new one is asked for by returning 0,
-- for which `sync_table` stores it. Temporary tables can outdate each at once, so they are spaced out.
CREATE OR REPLACE FUNCTION postg_realtime.stale_tables() RETURNS SETOF oid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  attribute_pages bigint := pg_relation_size('pg_attribute') / current_setting('block_size')::integer;
  stored last_look;
  stale oid[];
BEGIN
  IF attribute_pages >= 2 * (SELECT count(*) FROM tables WHERE active) THEN
    stale := look_at_tables();
  ELSE
    SELECT * INTO stored FROM last_look;
    IF stored.fingerprint = catalog_fingerprint() THEN
      stale := stored.stale;
    ELSIF stored.taken_at BETWEEN clock_timestamp() - interval '5 s' AND clock_timestamp() THEN
      stale := look_at_tables();
    ELSE
      stale := look_at_tables() || 0::oid;
    END IF;
  END IF;
  RETURN QUERY SELECT unnest(stale);
END
$$;
