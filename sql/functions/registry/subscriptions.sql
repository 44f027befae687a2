-- The view that "schema.view" means, or NULL. Either name may have dots of its own.
CREATE OR REPLACE FUNCTION postg_realtime.view_of_topic(p_topic text) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  parts text[] := string_to_array(p_topic, '.');
BEGIN
  RETURN (
    SELECT c.oid FROM generate_series(1, least(cardinality(parts), 64)) cut
    JOIN pg_namespace n ON nspname = array_to_string(parts[:cut], '.')
    JOIN pg_class c ON relnamespace = n.oid AND relname = array_to_string(parts[cut + 1:], '.')
    WHERE is_users_view(c) ORDER BY cut LIMIT 1);
END
$$;

-- A topic as `subscriptions` has it, for policies and for inserting by hand.
CREATE OR REPLACE FUNCTION postg_realtime.create_topic(schema_name text, table_name text, kind text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
  SELECT schema_name || '.' || table_name || '.' || kind
$$;

CREATE OR REPLACE FUNCTION postg_realtime.has_name_tags(p_relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_description
    WHERE objoid = p_relation AND classoid = 'pg_class'::regclass AND objsubid > 0
      AND strpos(description, '@name') > 0);
END
$$;

-- Adds to a condition's equalities the names that PostGraphile gives their columns: `rowId` for
-- `id`, and that of a comment's `@name`. A name that could mean two columns is left out altogether,
-- or a condition on the one would pass a policy about the other.
CREATE OR REPLACE FUNCTION postg_realtime.with_graphql_names(p_equalities jsonb, p_relation oid,
                                                             p_spellings jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (
    WITH renamed AS (
      SELECT attname::text COLLATE "default" AS exact, CASE
        WHEN coalesce(tag, 'id') = 'id' THEN 'rowId' ELSE camel_case(tag) END AS name
      FROM pg_attribute
      LEFT JOIN pg_description
        ON (objoid, classoid, objsubid) = (p_relation, 'pg_class'::regclass, attnum),
      LATERAL (SELECT substring(description, '(?n)^@name +(\S+)') COLLATE "default") tags(tag)
      WHERE attrelid = p_relation AND attnum > 0
        AND (tag IS NOT NULL OR attname = 'id' AND NOT p_spellings ? 'rowId')
    ), claims AS (
      SELECT name, p_equalities->min(exact) AS operand,
             count(*) > 1 OR coalesce(p_spellings->name->>0 <> min(exact), false) AS is_contested
      FROM renamed GROUP BY name)
    SELECT p_equalities - coalesce(array_agg(name) FILTER (WHERE is_contested), '{}') || coalesce(
      jsonb_object_agg(name, operand) FILTER (WHERE NOT is_contested AND operand IS NOT NULL), '{}')
    FROM claims);
END
$$;

-- Derives what policies on `subscriptions` rely on from what is really enforced, so that neither the
-- topic nor inputCondition can be forged.
CREATE OR REPLACE FUNCTION postg_realtime.complete_subscription() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  op text := split_part(NEW.topic, '.', -1);
  table_topic text := left(NEW.topic, -length(op) - 1);
  claims_table boolean := NEW.table_id IS NOT NULL;
  source oid;
  spellings jsonb;
  terms jsonb := jsonb_path_query_array(coalesce(NEW.condition, '{}'), '$.keyvalue()', '{}', true);
  key text;
  operand jsonb;
  equalities jsonb := '{}';
BEGIN
  -- After a restore, anybody may be able to put this function on a table of their own.
  IF TG_RELID <> 'subscriptions'::regclass THEN
    RAISE 'complete_subscription serves only postg_realtime.subscriptions' USING ERRCODE = '42501';
  ELSIF op IN ('INSERT', 'UPDATE', 'DELETE', 'TRUNCATE') THEN
    NEW.ops := ARRAY[lower(op COLLATE "C")];
  ELSIF op IS DISTINCT FROM '*' THEN
    RAISE 'bad topic %', quote_nullable(NEW.topic) USING ERRCODE = '22023',
      HINT = 'Write schema.table. and then INSERT, UPDATE, DELETE, TRUNCATE or *.';
  END IF;

  SELECT t.id, t.relation, t.spellings INTO NEW.table_id, source, spellings FROM tables t
  WHERE t.active AND t.id = coalesce(NEW.table_id, t.id)
    AND t.schema_name || '.' || t.table_name = table_topic;
  IF NOT FOUND THEN
    source := view_of_topic(table_topic);
    IF source IS NULL OR claims_table THEN
      RAISE 'topic % names no subscribable table', quote_literal(NEW.topic) USING ERRCODE = '55000',
        HINT = 'Call postg_realtime.make_subscribable first.';
    ELSIF op <> '*' OR NEW.name IS NOT NULL OR NOT NEW.is_temporary OR EXISTS (
      SELECT FROM active_devices WHERE name = NEW.worker_device_id COLLATE "default" AND plain_sql
    ) THEN
      RAISE 'topic % names a view, which only a live query can follow', quote_literal(NEW.topic)
        USING ERRCODE = '55000',
          HINT = 'A live query is temporary, has the topic schema.view.*, and needs the library.';
    END IF;
    spellings := column_spellings(source);
  END IF;

  -- Plain expressions, because a query for each row would double the cost of subscribing.
  FOR i IN 0..jsonb_array_length(terms) - 1 LOOP
    key := terms->i->>'key';
    operand := CASE jsonb_typeof(NEW.condition->key)
      WHEN 'object' THEN NEW.condition->key->'_eq' ELSE NEW.condition->key END;
    IF operand <> 'null' AND spellings ? key AND key NOT IN ('_and', '_or', '_not') THEN
      equalities := equalities
        || jsonb_build_object(spellings->key->>0, operand, spellings->key->>(-1), operand);
    END IF;
  END LOOP;
  IF equalities <> '{}' AND (equalities ? 'id' OR has_name_tags(source)) THEN
    equalities := with_graphql_names(equalities, source, spellings);
  END IF;

  IF NEW.additional_data ? 'inputCondition' THEN
    IF TG_OP = 'INSERT' AND NOT equalities @> (NEW.additional_data->'inputCondition') THEN
      RAISE 'additional_data.inputCondition claims what the condition does not enforce'
        USING ERRCODE = '42501', HINT = 'Leave it out: it is derived from the condition.';
    END IF;
    NEW.additional_data := NEW.additional_data - 'inputCondition';
  END IF;
  IF equalities <> '{}' THEN
    NEW.additional_data := NEW.additional_data || jsonb_build_object('inputCondition', equalities);
  END IF;

  IF NEW.name IS NOT NULL OR NOT NEW.is_temporary THEN
    NEW.is_temporary := false;
    NEW.name := coalesce(NEW.name, NEW.id);
  END IF;
  IF NEW.seen IS NULL THEN
    NEW.epoch := verified_epoch();
    NEW.seen := take_snapshot();
  END IF;
  RETURN NEW;
END
$$;

CREATE OR REPLACE TRIGGER complete_new_subscription BEFORE INSERT ON postg_realtime.subscriptions
FOR EACH ROW WHEN (NOT NEW.completed) EXECUTE FUNCTION postg_realtime.complete_subscription();

CREATE OR REPLACE TRIGGER complete_changed_subscription
BEFORE UPDATE OF topic, table_id, condition, additional_data, name, is_temporary
ON postg_realtime.subscriptions
FOR EACH ROW EXECUTE FUNCTION postg_realtime.complete_subscription();

-- A device's permanent subscriptions, or the one called `p_name`, with specs and stored positions.
-- The device '' has the shared ones.
CREATE OR REPLACE FUNCTION postg_realtime.permanent_subscriptions(p_device text, p_name text)
RETURNS TABLE (id text, name text, table_id integer, spec jsonb, written_condition jsonb,
               awaits_initial boolean, epoch bigint, seen pg_snapshot, "position" text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT s.id, s.name, s.table_id,
    (SELECT jsonb_object_agg(key, value) FROM jsonb_each(jsonb_build_object(
       'name', s.name, 'table', format('%I.%I', t.schema_name, t.table_name), 'ops', s.ops,
       'condition', s.condition, 'conditions_sql', s.conditions_sql,
       'conditions_params', s.conditions_params, 'fields', s.diff_only_fields,
       'columns', s.columns, 'initial', s.initial, 'role', s.role, 'settings', s.settings,
       'type', s.type, 'additional_data', s.additional_data - 'inputCondition',
       'shared', nullif(p_device = '', false), 'partitions', s.partitions,
       'context', nullif(s.context, false), 'where_sql', s.where_sql,
       'where_params', s.where_params))
     WHERE value NOT IN ('null', '{}', '[]')),
    s.written_condition, s.initial AND NOT s.initial_done,
    CASE WHEN s.follows_device THEN d.epoch ELSE coalesce(common.epoch, s.epoch) END,
    CASE WHEN s.follows_device THEN d.seen ELSE coalesce(common.seen, s.seen) END,
    CASE WHEN s.follows_device THEN d.position ELSE coalesce(common.position, s.position) END
  FROM (
    SELECT * FROM subscriptions
    WHERE worker_device_id = p_device AND NOT is_temporary AND name = p_name
    UNION ALL
    SELECT * FROM subscriptions
    WHERE worker_device_id = p_device AND NOT is_temporary AND p_name IS NULL
  ) s
  JOIN tables t ON t.id = s.table_id LEFT JOIN active_devices d ON d.name = s.worker_device_id
  LEFT JOIN LATERAL (SELECT * FROM common_position(s.id) WHERE p_device = '') common ON true
  ORDER BY s.name
$$;

-- Writes: subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.store_where_sql(p_id text, p_sql text, p_params text[])
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  UPDATE subscriptions SET where_sql = p_sql, where_params = p_params WHERE id = p_id
$$;

-- Writes: subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.remove_temp_subscriptions(device_id text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  DELETE FROM subscriptions WHERE worker_device_id = device_id AND is_temporary
$$;
