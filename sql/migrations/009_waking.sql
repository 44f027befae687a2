INSERT INTO postg_realtime.migrations (version, breaking) VALUES (9, false);

-- What capture reads in place of `current_slot`. See functions/log/bell.sql. That one cannot be given
-- a wider range, as writers who wait for an upgrade hold a lock on it.
CREATE SEQUENCE postg_realtime.bell MINVALUE 0;
SELECT setval('postg_realtime.bell',
              coalesce(pg_sequence_last_value('postg_realtime.current_slot'), 0));

ALTER TABLE postg_realtime.config ADD wake_devices boolean NOT NULL DEFAULT true;
