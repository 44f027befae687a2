-- Whether a partition that is new to a table has brought rows that were never captured. The
-- schema's owner need not be able to read the partition, so its rows are not looked at.

-- Called for the row in the very first slot of a partition that has not been noticed yet. Only
-- VACUUM frees a slot, and it leaves a visibility map, so without one the partition was empty.
-- Writes: first_rows.
CREATE OR REPLACE FUNCTION postg_realtime.note_first_row(p_table_id integer, p_partition oid,
                                                         p_trigger name)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  INSERT INTO first_rows SELECT p_table_id, oid FROM pg_trigger
  WHERE tgrelid = p_partition AND tgname = p_trigger AND pg_relation_size(p_partition, 'vm') = 0
$$;

-- Whether a partition was created as one and never truncated, so that all its rows were captured.
-- ATTACH rewrites the column entries, which then no longer date from the row type's command.
CREATE OR REPLACE FUNCTION postg_realtime.was_born_a_partition(p_partition oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (
    SELECT FROM pg_class c JOIN pg_type t ON t.oid = reltype JOIN pg_attribute a ON attrelid = c.oid
    WHERE c.oid = p_partition AND relfilenode IN (0, c.oid) AND attnum > 0 AND NOT attisdropped
      AND a.xmin = t.xmin AND a.cmin = t.cmin)
$$;

-- Whether a partition was empty when it was attached, which is when it got its row triggers, and
-- has not been truncated since. Files and triggers are numbered by one counter, which wraps around.
CREATE OR REPLACE FUNCTION postg_realtime.was_attached_empty(p_table_id integer, p_partition oid)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT coalesce(bool_and(relfilenode IN (0, c.oid)
                           OR (g.oid::bigint - relfilenode::bigint)::bit(32)::integer > 0)
                  AND (pg_relation_size(p_partition) > 0) = bool_or(f.table_id IS NOT NULL), false)
  FROM pg_class c JOIN pg_trigger g ON tgrelid = c.oid
  LEFT JOIN first_rows f ON f.table_id = p_table_id AND f.row_trigger = g.oid
  WHERE c.oid = p_partition AND tgparentid <> 0
    AND starts_with(tgname, format('!pgrt_%s_', p_table_id))
$$;

CREATE OR REPLACE FUNCTION postg_realtime.brought_rows(p_table_id integer, p_partition oid)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT CASE WHEN was_born_a_partition(p_partition) THEN false
              ELSE NOT was_attached_empty(p_table_id, p_partition) END
$$;
