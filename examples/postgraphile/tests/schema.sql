CREATE EXTENSION hstore;
CREATE SCHEMA app;

CREATE TABLE app.contacts (
  id bigint PRIMARY KEY,
  org_id text NOT NULL,
  name text,
  phone_number text,
  age int,
  active boolean,
  salary int,
  secret text
);
COMMENT ON TABLE app.contacts IS '@behaviour +subscribable';
COMMENT ON COLUMN app.contacts.secret IS '@behavior -select';

CREATE TABLE app."Order ""Lines""" ("Order No" int, line int, note text, PRIMARY KEY ("Order No", line));
COMMENT ON TABLE app."Order ""Lines""" IS E'@name order_lines\n@behavior +subscribable';
COMMENT ON COLUMN app."Order ""Lines"""."Order No" IS '@name number';

CREATE TABLE app.pings (note text);
COMMENT ON TABLE app.pings IS '@behavior +subscribable';

-- These two get the behavior from a plugin, which the library cannot see.
CREATE TABLE app.tagged_notes (id int PRIMARY KEY);
CREATE TABLE app.tagged_filtered_notes (id int PRIMARY KEY);
SELECT postg_realtime.make_subscribable('app.tagged_filtered_notes', 'id > 1');

CREATE TABLE app.plains (id int PRIMARY KEY);

CREATE TYPE app.mood AS ENUM ('so_so', 'fine');
CREATE DOMAIN app.serial_number AS bigint;
CREATE TYPE app.visit AS (place text, at timestamptz, cost numeric);
CREATE TABLE app.samples (
  id bigint PRIMARY KEY, small smallint, exact numeric, single real, twice float8, price money,
  flag boolean, padded char(4), label varchar(20), token uuid, mood app.mood,
  serial app.serial_number, day date, clock time, zoned_clock timetz, stamp timestamp,
  zoned_stamp timestamptz, span interval, document jsonb, raw_document json, bytes bytea,
  host inet, spot point, pairs hstore, bits varbit, counts bigint[], stamps timestamptz[],
  moods app.mood[], ints int4range, amounts numrange, visit app.visit, visits app.visit[],
  -- Never NULL, which PostGraphile's queries misread as unbounded in ranges of these types.
  days daterange DEFAULT '(,)', period tstzrange DEFAULT '(,)'
);
COMMENT ON TABLE app.samples IS '@behavior +subscribable';

GRANT USAGE ON SCHEMA app TO graphql_member;
GRANT SELECT (id, org_id, name, age) ON app.contacts TO graphql_member;
ALTER TABLE app.contacts ENABLE ROW LEVEL SECURITY;
CREATE POLICY adults ON app.contacts TO graphql_member USING (age >= current_setting('app.min_age')::int);
CREATE POLICY own_org ON postg_realtime.subscriptions FOR ALL TO graphql_member
  USING (additional_data->'inputCondition'->>'orgId' = current_setting('app.org_id'));
