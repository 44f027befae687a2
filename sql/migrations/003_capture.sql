INSERT INTO postg_realtime.migrations (version, breaking) VALUES (3, false);

-- `extra` is NULL, or {"old": {column: text, ...}, "new": {...}}: the text of each value whose JSON
-- came from a cast, since that JSON need not read back.
ALTER TABLE postg_realtime.events_0 ADD extra text;
ALTER TABLE postg_realtime.events_1 ADD extra text;
ALTER TABLE postg_realtime.events_2 ADD extra text;
ALTER TABLE postg_realtime.events_3 ADD extra text;
CREATE OR REPLACE VIEW postg_realtime.events AS
SELECT * FROM postg_realtime.events_0 UNION ALL SELECT * FROM postg_realtime.events_1 UNION ALL
SELECT * FROM postg_realtime.events_2 UNION ALL SELECT * FROM postg_realtime.events_3;
ALTER TYPE postg_realtime.plain_event ADD ATTRIBUTE extra jsonb;

ALTER TABLE postg_realtime.tables
  -- Entries of `columns` that were dropped from the table since `make_subscribable`.
  ADD lost_columns text[] NOT NULL DEFAULT '{}',
  -- NULL, or [{"schema": ..., "table": ..., "taken": whether another table has had the name}, ...].
  ADD former_names jsonb,
  -- Whether capture ended because another table took the name. Such a row is never active again.
  ADD superseded boolean NOT NULL DEFAULT false,
  -- With `dismissed_comment`: the comment's text, and the `catalog_generation` of that version.
  ADD dismissed_text text,
  ADD dismissed_in text;
UPDATE postg_realtime.tables SET (dismissed_text, dismissed_in) = (
  SELECT description, concat(y.oid, ':', y.xmin) FROM pg_description d, pg_type y
  WHERE objoid = relation AND classoid = 'pg_class'::regclass AND objsubid = 0
    AND d.xmin::text = dismissed_comment AND y.oid = 'postg_realtime.tables'::regtype)
WHERE dismissed_comment IS NOT NULL;

-- Partitions that were empty when they were attached, until that is noticed. See `note_first_row`.
CREATE UNLOGGED TABLE postg_realtime.first_rows (
  table_id integer NOT NULL,
  row_trigger oid NOT NULL
);

-- At most one row. See `stale_tables`.
CREATE UNLOGGED TABLE postg_realtime.last_look (
  fingerprint text NOT NULL,
  stale oid[] NOT NULL,
  taken_at timestamptz NOT NULL
);

-- Functions of version 1 that are gone, or take other arguments now.
DO $$
BEGIN
  IF to_regproc('postg_realtime.image_settings') IS NOT NULL THEN
    DROP FUNCTION postg_realtime.image_settings, postg_realtime.image_statement,
      postg_realtime.append_statement, postg_realtime.truncate_function_ddl;
  END IF;
END
$$;
