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

-- Partitions that were empty when they were attached, until that is noticed. See `note_first_row`.
CREATE UNLOGGED TABLE postg_realtime.first_rows (
  table_id integer NOT NULL,
  row_trigger oid NOT NULL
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
