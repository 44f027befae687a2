INSERT INTO postg_realtime.migrations (version, breaking) VALUES (2, false);
