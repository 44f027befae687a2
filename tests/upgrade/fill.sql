-- A captured table of each kind, with grants and policies, for release 1.0's schema.

CREATE TABLE plain (id int PRIMARY KEY, n int NOT NULL DEFAULT 0);
SELECT postg_realtime.make_subscribable('plain');

CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT postg_realtime.make_subscribable('parted');

CREATE TABLE filtered (LIKE plain INCLUDING ALL);
SELECT postg_realtime.make_subscribable('filtered', row_filter => 'n % 2 = 0');

CREATE TABLE listed (LIKE plain INCLUDING ALL, secret text DEFAULT 'unlisted');
SELECT postg_realtime.make_subscribable('listed', columns => '{id,n}');

CREATE TABLE commented (LIKE plain INCLUDING ALL);
COMMENT ON TABLE commented IS '@behaviour +subscribable';

CREATE TABLE dismissed (LIKE plain INCLUDING ALL);
COMMENT ON TABLE dismissed IS '@behaviour +subscribable';
SELECT postg_realtime.remove_subscribable('dismissed');

CREATE TABLE replicated (LIKE plain INCLUDING ALL);
SELECT postg_realtime.make_subscribable('replicated', capture_replicated => true,
                                        check_rls => false);

CREATE TYPE hue AS ENUM ('red');
CREATE FUNCTION hue_json(hue) RETURNS json LANGUAGE sql IMMUTABLE
AS $$SELECT json_build_object('hue', $1::text)$$;
CREATE CAST (hue AS json) WITH FUNCTION hue_json;
CREATE TABLE staged (LIKE plain INCLUDING ALL, hue hue DEFAULT 'red');
SELECT postg_realtime.make_subscribable('staged');

CREATE TABLE guarded (
  LIKE plain INCLUDING ALL,
  team text GENERATED ALWAYS AS (CASE id % 2 WHEN 0 THEN 'red' ELSE 'blue' END) STORED
);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_team ON guarded USING (team = current_setting('app.team'));
GRANT SELECT (id, n) ON guarded TO member;
SELECT postg_realtime.make_subscribable('guarded');

CREATE POLICY only_guarded ON postg_realtime.subscriptions TO member
USING (topic LIKE 'public.guarded.%');
SELECT postg_realtime.grant_device('reader');
GRANT SELECT ON plain, parted, filtered, listed, commented, replicated, staged TO reader;
UPDATE postg_realtime.config SET retention = '3 hours';

-- Inserts, updates or deletes one row of each table. Needs a superuser.
CREATE PROCEDURE write_all(row_id int) LANGUAGE plpgsql AS $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY
    '{plain,parted,filtered,listed,commented,staged,guarded,replicated}'::text[]
  LOOP
    IF name = 'replicated' THEN
      SET LOCAL session_replication_role = replica;
    END IF;
    EXECUTE format('INSERT INTO %1$s AS t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1;
                    DELETE FROM %1$s WHERE id = $1 AND n = 3', name) USING row_id;
  END LOOP;
  SET LOCAL session_replication_role = origin;
END
$$;

CREATE SEQUENCE rounds;
CREATE TABLE stop_writing ();
CREATE PROCEDURE keep_writing(first_id int) LANGUAGE plpgsql AS $$
BEGIN
  WHILE NOT EXISTS (SELECT FROM stop_writing) LOOP
    CALL write_all(first_id + (nextval('rounds') % 7)::int);
    -- Inside the transaction, so that the log is never without a writer.
    PERFORM pg_sleep(0.02);
    COMMIT;
  END LOOP;
END
$$;
