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
