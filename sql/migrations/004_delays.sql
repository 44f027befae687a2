INSERT INTO postg_realtime.migrations (version, breaking) VALUES (4, false);

-- What holds the device's subscriptions back, if anything has for a while. See `report_delays`.
ALTER TABLE postg_realtime.active_devices ADD delays jsonb;

-- What a read of the log returns beside its events.
CREATE TYPE postg_realtime.page_header AS (
  -- The snapshot at which the window ends.
  target pg_snapshot,
  -- The page covers the ids up to this one, unless it is cut short by its limit on rows. NULL if it
  -- finishes the window.
  through_id bigint,
  -- Of a window that is paged by id: its highest id, and the size of its largest event.
  last_id bigint,
  widest bigint,
  -- The tables that were left out for having too many events, or too large ones.
  crowded_tables integer[],
  -- NULL if the server has restarted since `sync_epoch`.
  epoch bigint,
  -- Whether the device's id has a later holder.
  fenced boolean,
  -- As in `history`.
  lost pg_snapshot,
  lost_id bigint,
  resume pg_snapshot
);

DROP FUNCTION IF EXISTS postg_realtime.event_size(text, text);
