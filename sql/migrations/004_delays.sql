INSERT INTO postg_realtime.migrations (version, breaking) VALUES (4, false);

-- What holds the device's subscriptions back, if anything has for a while. See `report_delays`.
ALTER TABLE postg_realtime.active_devices ADD delays jsonb;
