INSERT INTO postg_realtime.migrations (version, breaking) VALUES (6, false);

-- A shared subscription is a permanent one whose `worker_device_id` is '', which names no device.
-- NULL is one partition.
ALTER TABLE postg_realtime.subscriptions ADD partitions integer,
  ADD CONSTRAINT partitions_need_sharing
  CHECK (partitions IS NULL OR partitions BETWEEN 1 AND 256 AND worker_device_id = '') NOT VALID;
CREATE OR REPLACE VIEW postg_realtime.all_subscriptions AS SELECT * FROM postg_realtime.subscriptions;

-- {id: since when}, of the device's permanent subscriptions that its process has not attached.
ALTER TABLE postg_realtime.active_devices ADD unattached jsonb;

-- One row for each attachment of a device to a shared subscription. Neither this table nor the next
-- has a foreign key, which every temporary subscription would pay for. Maintenance clears them.
CREATE TABLE postg_realtime.replicas (
  id text COLLATE "C" PRIMARY KEY,
  subscription_id text COLLATE "C" NOT NULL,
  device text NOT NULL,
  joined_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- Its leases last this long from their renewal.
  renewed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  term interval NOT NULL,
  -- It needs every partition, so the others give up theirs.
  gathers boolean NOT NULL DEFAULT false,
  -- The row stays for a while, so that a renewal which was under way cannot bring it back.
  has_left boolean NOT NULL DEFAULT false,
  -- When the spec that it serves was replaced.
  outdated_at pg_snapshot
) WITH (fillfactor = 50);
CREATE INDEX ON postg_realtime.replicas (subscription_id);

-- One row for each partition of a shared subscription, made when it is first served.
CREATE TABLE postg_realtime.leases (
  subscription_id text COLLATE "C",
  partition integer,
  -- The columns by which rows are divided. All replicas go by these, whatever the key is by now.
  key text[] NOT NULL,
  -- A replica's id, and which of its claims this is. Only that pair may move the position.
  holder text COLLATE "C",
  claim bigint,
  -- What has been acknowledged of the partition's rows.
  epoch bigint NOT NULL,
  seen pg_snapshot NOT NULL,
  position text,
  PRIMARY KEY (subscription_id, partition)
) WITH (fillfactor = 50);
