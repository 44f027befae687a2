INSERT INTO postg_realtime.migrations (version, breaking) VALUES (8, false);

-- Kept only of permanent subscriptions. Subscribers get no right to write them.
ALTER TABLE postg_realtime.subscriptions ADD where_sql text, ADD where_params text[];
CREATE OR REPLACE VIEW postg_realtime.all_subscriptions AS SELECT * FROM postg_realtime.subscriptions;
