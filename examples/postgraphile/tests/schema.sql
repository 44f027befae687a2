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

CREATE TABLE app.teams (id int PRIMARY KEY, name text);
CREATE TABLE app.memberships (team_id int, login text, PRIMARY KEY (team_id, login));
CREATE TABLE app.tickets (
  id int PRIMARY KEY, team_id int REFERENCES app.teams, parent_id int, title text, votes int,
  labels text[]
);
COMMENT ON TABLE app.tickets IS '@behavior +subscribable';
COMMENT ON COLUMN app.tickets.team_id IS '@name squad';
CREATE FUNCTION app.tickets_score(app.tickets) RETURNS int LANGUAGE sql STABLE
AS 'SELECT $1.votes * 2';
COMMENT ON FUNCTION app.tickets_score IS '@behavior +filterBy +orderBy';
SELECT postg_realtime.make_subscribable('app.teams'),
       postg_realtime.make_subscribable('app.memberships');
GRANT SELECT ON app.teams, app.memberships, app.tickets TO graphql_member;
ALTER TABLE app.tickets ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_teams ON app.tickets TO graphql_member USING (
  team_id IN (SELECT team_id FROM app.memberships WHERE login = current_setting('app.login')));
CREATE POLICY tickets ON postg_realtime.subscriptions TO graphql_member USING (
  topic = postg_realtime.create_topic('app', 'tickets', '*')
  OR topic = postg_realtime.create_topic('app', 'tickets', 'INSERT')
    AND '1' IN (additional_data->'inputCondition'->>'rowId', additional_data->'inputCondition'->>'squad'));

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
