COMMENT ON SCHEMA postg_realtime IS 'libpgrt: row changes for filtered subscribers';

-- One row per applied migration. A release refuses a breaking one that it does not know.
CREATE TABLE postg_realtime.migrations (
  version integer PRIMARY KEY,
  breaking boolean NOT NULL DEFAULT true,
  applied_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO postg_realtime.migrations (version) VALUES (1);

-- The operator's settings. One row, to be changed with UPDATE.
CREATE TABLE postg_realtime.config (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  rotation interval NOT NULL DEFAULT '1 hour' CHECK (rotation >= '0'),
  retention interval NOT NULL DEFAULT '2 hours' CHECK (retention >= '0'),
  max_retention interval NOT NULL DEFAULT '24 hours' CHECK (max_retention >= '0'),
  device_timeout interval NOT NULL DEFAULT '5 minutes' CHECK (device_timeout > '0')
);
INSERT INTO postg_realtime.config DEFAULT VALUES;

-- Which history the log belongs to, and what has been truncated of it. One row.
CREATE TABLE postg_realtime.history (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  -- The high half changes with a restore, the low half with a crash or promotion.
  epoch bigint NOT NULL DEFAULT 0,
  home text,
  -- Every truncated event is visible in `lost` and has an id of `lost_id` at most.
  lost pg_snapshot,
  lost_id bigint,
  -- Where a reader that has missed events goes on.
  resume pg_snapshot,
  maintained_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO postg_realtime.history DEFAULT VALUES;

-- Unlogged, so it is empty after a crash, a promotion or a base backup. Its name marks the schema
-- as libpgrt's.
CREATE UNLOGGED TABLE postg_realtime.libpgrt_witness (
  epoch bigint PRIMARY KEY,
  server_started_at timestamptz NOT NULL,
  own_oid oid NOT NULL
);

-- The log. A cache above 1 would hand out ids out of row order.
CREATE SEQUENCE postg_realtime.event_ids CACHE 1;
CREATE SEQUENCE postg_realtime.current_slot MINVALUE 0 MAXVALUE 3;
SELECT setval('postg_realtime.current_slot', 0);

CREATE TABLE postg_realtime.ring (
  slot integer PRIMARY KEY,
  state text NOT NULL CHECK (state IN ('current', 'retired', 'free')),
  since timestamptz NOT NULL DEFAULT now(),
  -- Of a retired table: a snapshot that sees all its events, taken at `since`.
  seal pg_snapshot,
  emptied_by xid8
);
INSERT INTO postg_realtime.ring (slot, state)
VALUES (0, 'current'), (1, 'free'), (2, 'free'), (3, 'free');

-- op is I, U, D, T (truncate) or G (gap). A gap's `new` is NULL if it concerns the whole table, and
-- otherwise {"changed": [column, ...], "dropped": [column, ...]}. Images are text because its
-- length can be read without fetching it, and are compressed only if they would not fit a block.
DO $$
BEGIN
  FOR slot IN 0..3 LOOP
    EXECUTE format(
      'CREATE TABLE postg_realtime.events_%1$s (
         id bigint PRIMARY KEY, xid xid8, time timestamptz, table_id integer, op "char",
         old text, new text
       ) WITH (autovacuum_vacuum_insert_threshold = -1, autovacuum_analyze_threshold = 2147483647,
               toast_tuple_target = 8160);
       CREATE INDEX ON postg_realtime.events_%1$s (xid)', slot);
  END LOOP;
END
$$;
CREATE VIEW postg_realtime.events AS
SELECT * FROM postg_realtime.events_0 UNION ALL SELECT * FROM postg_realtime.events_1 UNION ALL
SELECT * FROM postg_realtime.events_2 UNION ALL SELECT * FROM postg_realtime.events_3;

-- Tables that are or were subscribable.
CREATE TABLE postg_realtime.tables (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  -- NULL once the table is dropped.
  relation regclass UNIQUE,
  schema_name text NOT NULL,
  table_name text NOT NULL,
  active boolean NOT NULL DEFAULT true,
  row_filter text,
  columns text[],
  capture_replicated boolean NOT NULL DEFAULT false,
  check_rls boolean NOT NULL DEFAULT true,
  problem text,
  -- The version of the table's comment when capture ended. That one does not start it again.
  dismissed_comment text,
  -- As last noticed: catalog row versions, structure, and each condition key's spellings.
  digest text,
  layout jsonb,
  spellings jsonb,
  column_numbers jsonb NOT NULL DEFAULT '{}',
  names_reused_at pg_snapshot
);

CREATE TABLE postg_realtime.active_devices (
  name text PRIMARY KEY CHECK (name <> ''),
  -- Grows with each claim, so an earlier holder can tell that it is fenced.
  holder bigint NOT NULL,
  plain_sql boolean NOT NULL,
  state text NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'stopped', 'expired')),
  last_activity_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- The device has read all that `seen` sees. The library keeps the rest in `position`, and a
  -- plain-SQL device in the three columns after it.
  epoch bigint NOT NULL,
  seen pg_snapshot NOT NULL,
  position text,
  target pg_snapshot,
  last_id bigint,
  upper_id bigint
) WITH (fillfactor = 50);
-- Every read looks for a later holder here, and so meets none of the row versions that heartbeats
-- leave beside an open transaction. The collation keeps the planner from using the key instead.
CREATE INDEX ON postg_realtime.active_devices (name COLLATE "C", holder);

CREATE TABLE postg_realtime.subscriptions (
  id text COLLATE "C" PRIMARY KEY DEFAULT gen_random_uuid(),
  created_at timestamptz NOT NULL DEFAULT now(),
  worker_device_id text COLLATE "C" NOT NULL
    DEFAULT nullif(current_setting('app.device_id', true), ''),
  name text COLLATE "C" CHECK (name <> ''),
  is_temporary boolean NOT NULL DEFAULT true,
  -- schema.table.INSERT and so on, or schema.table.* with any `ops`.
  topic text NOT NULL,
  table_id integer NOT NULL,
  ops text[] CHECK (ops <@ '{insert,update,delete,truncate}'),
  -- As enforced and, for attaching by name, as first written.
  condition jsonb CHECK (jsonb_typeof(condition) = 'object'),
  written_condition jsonb,
  conditions_sql text,
  conditions_params text[],
  diff_only_fields text[],
  columns text[],
  initial boolean NOT NULL DEFAULT false,
  role name NOT NULL DEFAULT current_user,
  settings jsonb CHECK (jsonb_typeof(settings) = 'object'),
  type text NOT NULL DEFAULT 'websocket',
  additional_data jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_typeof(additional_data) = 'object'),
  -- Where it starts or, if permanent, what it has acknowledged. One that follows its device is at
  -- the device's position instead.
  epoch bigint NOT NULL,
  seen pg_snapshot NOT NULL,
  position text,
  follows_device boolean NOT NULL DEFAULT false,
  initial_done boolean NOT NULL DEFAULT false,
  -- Set by a device that has itself done the work of `complete_subscription`. No subscriber can.
  completed boolean NOT NULL DEFAULT false
);
CREATE INDEX ON postg_realtime.subscriptions (worker_device_id);
CREATE UNIQUE INDEX subscriptions_name_key ON postg_realtime.subscriptions (worker_device_id, name)
WHERE NOT is_temporary;

-- Whoever may read the log is trusted with every subscription. Other roles need a permissive policy
-- from the operator, and act only as themselves, under the settings that they claim.
ALTER TABLE postg_realtime.subscriptions ENABLE ROW LEVEL SECURITY;
CREATE POLICY libpgrt_devices ON postg_realtime.subscriptions
USING (has_table_privilege('postg_realtime.events'::regclass, 'SELECT'));
CREATE POLICY libpgrt_own_rows ON postg_realtime.subscriptions AS RESTRICTIVE
USING (
  has_table_privilege('postg_realtime.events'::regclass, 'SELECT')
  OR role = current_user AND NOT EXISTS (
    SELECT FROM jsonb_each_text(settings)
    WHERE value IS DISTINCT FROM current_setting(key, true))
);

-- The same rows without policies. A device is a member of its subscribers' roles, and their
-- policies may raise outside a subscriber's settings.
CREATE VIEW postg_realtime.all_subscriptions AS SELECT * FROM postg_realtime.subscriptions;

-- Kept so that an upgrade can grant again.
CREATE TABLE postg_realtime.grantees (
  role regrole,
  kind text CHECK (kind IN ('subscriber', 'device')),
  PRIMARY KEY (role, kind)
);

-- An event as the plain-SQL reader handles it.
CREATE TYPE postg_realtime.plain_event AS (
  seq bigint, xid xid8, table_id integer, id text, topic text, op text,
  row_data jsonb, row_before jsonb, diff jsonb, subscription_ids text[]
);
