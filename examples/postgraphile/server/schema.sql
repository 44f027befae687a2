-- The example's tables and rights. Runs as a superuser, after libpgrt's schema is installed.
CREATE SCHEMA app;

CREATE TABLE app.contacts (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  org_id text NOT NULL DEFAULT current_setting('app.org_id'),
  name text NOT NULL,
  phone_number text
);
-- PostGraphile offers a condition only on indexed columns.
CREATE INDEX ON app.contacts (org_id);
CREATE INDEX ON app.contacts (name);
COMMENT ON TABLE app.contacts IS '@behaviour +subscribable';

GRANT USAGE ON SCHEMA app TO app_user;
GRANT SELECT, INSERT, UPDATE, DELETE ON app.contacts TO app_user;

-- Which rows a user sees, in queries and in subscriptions alike.
ALTER TABLE app.contacts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_org ON app.contacts TO app_user USING (org_id = current_setting('app.org_id'));

-- What a user may subscribe to.
CREATE POLICY own_org ON postg_realtime.subscriptions FOR ALL TO app_user
  USING (additional_data->'inputCondition'->>'orgId' = current_setting('app.org_id'));
