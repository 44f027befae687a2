-- Subscriptions follow a renamed table. But whoever subscribed to a name that now means another
-- table is most likely waiting for that one's changes, and has to be told.

-- The names that a table has had and another has now, leaving out those already dealt with.
-- `is_former` is false for the name under which the table was last seen. A view does not count:
-- one that keeps an old name alive shows the same rows.
CREATE OR REPLACE FUNCTION postg_realtime.taken_names(p_table postg_realtime.tables)
RETURNS TABLE (schema_name name, table_name name, is_former boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT nspname, relname, is_former FROM (
    SELECT p_table.schema_name::name, p_table.table_name::name, false
    UNION ALL
    SELECT "schema", "table", true
    FROM jsonb_to_recordset(p_table.former_names) AS ("schema" name, "table" name, taken boolean)
    WHERE NOT taken
  ) had(schema_name, table_name, is_former)
  JOIN pg_namespace n ON nspname = had.schema_name
  JOIN pg_class c ON relnamespace = n.oid AND relname = had.table_name
  WHERE c.oid <> p_table.relation AND relkind IN ('r', 'p', 'f')
$$;

-- Why a table's subscriptions must end because of a name, or NULL. A former name matters only while
-- a subscription that was made under it remains.
CREATE OR REPLACE FUNCTION postg_realtime.name_conflict(p_table postg_realtime.tables) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT format('it was renamed, and another table has taken the name %1$s; call make_subscribable '
                'on the one that you want, and subscribe again', format('%I.%I', schema_name, table_name))
  FROM taken_names(p_table)
  WHERE NOT is_former OR EXISTS (
    SELECT FROM subscriptions
    WHERE table_id = p_table.id AND starts_with(topic, concat(schema_name, '.', table_name, '.')))
  LIMIT 1
$$;

-- `former_names` once the table has been looked at, and no name has ended its subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.noticed_former_names(p_table postg_realtime.tables)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT jsonb_agg(jsonb_build_object('schema', "schema", 'table', "table", 'taken', taken))
  FROM (
    SELECT "schema", "table",
      bool_and(taken OR ("schema", "table") IN (
        SELECT schema_name, table_name FROM taken_names(p_table))) AS taken
    FROM (
      SELECT * FROM jsonb_to_recordset(p_table.former_names)
        AS ("schema" name, "table" name, taken boolean)
      UNION ALL
      SELECT p_table.schema_name::name, p_table.table_name::name, false) had
    GROUP BY "schema", "table") names
  WHERE NOT EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = p_table.relation AND nspname = "schema" AND relname = "table")
$$;

-- Whether another table has been subscribable under this one's name.
CREATE OR REPLACE FUNCTION postg_realtime.has_predecessor(p_table_id integer) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT EXISTS (
    SELECT FROM tables t JOIN tables other ON other.id <> t.id
    WHERE t.id = p_table_id AND (
      (other.schema_name, other.table_name) = (t.schema_name, t.table_name)
      OR other.former_names IS NOT NULL AND other.former_names
        @> jsonb_build_array(jsonb_build_object('schema', t.schema_name, 'table', t.table_name))))
$$;
