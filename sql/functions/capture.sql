-- Each subscribable table has trigger functions of its own, generated here. Dropping them removes
-- the triggers even without owning the table.
--
-- `to_json` runs any cast to json that a column's type has. Where somebody less trusted than the
-- schema's owner could supply one, capture is staged: `image_N` makes the images with the writer's
-- own rights and leaves them in two settings, and `capture_N`, which fires next, only appends them.
-- Otherwise `capture_N` does both.

-- A table with its partitions, at any depth. Unlike `pg_partition_tree`, takes no lock.
CREATE OR REPLACE FUNCTION postg_realtime.table_tree(p_table regclass) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(
    WITH RECURSIVE tree(relid) AS (
      SELECT p_table::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = relid)
    SELECT relid FROM tree ORDER BY relid <> p_table, relid);
END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.schema_owner() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'postg_realtime'
$$;

-- A type, and those that it is made of at any depth.
CREATE OR REPLACE FUNCTION postg_realtime.reached_types(p_type oid) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  IF p_type < 16384 THEN
    RETURN ARRAY[p_type];
  END IF;
  RETURN ARRAY(
    WITH RECURSIVE reached(type) AS (
      SELECT p_type
      UNION
      SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(
        SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0))
      FROM reached JOIN pg_type ON oid = type)
    SELECT type FROM reached);
END
$$;

-- Whether making an image could run code that the schema's owner has no reason to trust.
CREATE OR REPLACE FUNCTION postg_realtime.may_run_foreign_code(p_table regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT EXISTS (
    SELECT FROM pg_class c, unnest(reached_types(reltype)) type JOIN pg_type t ON t.oid = type
    WHERE c.oid = p_table AND t.oid >= 16384 AND (
      NOT pg_has_role(typowner, schema_owner(), 'USAGE')
      OR EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid AND casttarget = 'json'::regtype)))
$$;

-- PL/pgSQL that appends the variables `op`, `old_image` and `new_image` to the current log table.
CREATE OR REPLACE FUNCTION postg_realtime.append_statement(p_table_id integer) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT 'CASE pg_sequence_last_value(''postg_realtime.current_slot'')' || string_agg(format(
    ' %s INSERT INTO postg_realtime.events_%s VALUES (nextval(''postg_realtime.event_ids''),
        pg_current_xact_id(), clock_timestamp(), %s, op, old_image, new_image);',
    CASE slot WHEN 0 THEN 'ELSE' ELSE format('WHEN %s THEN', slot) END, slot, p_table_id),
    '' ORDER BY slot DESC) || ' END CASE;'
  FROM generate_series(0, 3) slot
$$;

-- PL/pgSQL that sets `old_image` or `new_image` from the record `p_row`. Naming columns is needed
-- for a column list and for virtual columns. That code goes stale with the next ALTER TABLE, so it
-- falls back on slower ways until the change is noticed, and never fails the write.
CREATE OR REPLACE FUNCTION postg_realtime.image_statement(p_table postg_realtime.tables, p_row text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO'
SET intervalstyle = postgres SET extra_float_digits = 1 AS $$
  SELECT CASE WHEN p_table.columns IS NULL AND bool_or(attgenerated = 'v') IS NOT TRUE
    THEN format('%1$s_image := to_json(%1$s);', p_row)
    ELSE format(
      'BEGIN
         %1$s_image := (SELECT to_json(image.*) FROM (SELECT %2$s) image);
       EXCEPTION WHEN OTHERS THEN
         BEGIN
           %1$s_image := coalesce((
             SELECT json_object_agg(key, value) FROM json_each(to_json(%1$s))
             WHERE key = ANY (%3$L::text[])), ''{}'');
         EXCEPTION WHEN OTHERS THEN
           %1$s_image := ''{}'';
         END;
       END;',
      p_row,
      string_agg(CASE attgenerated
        WHEN 'v' THEN format('(SELECT (%s)::%s FROM (SELECT %s.*) stored) AS %I',
          (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
           WHERE adrelid = attrelid AND adnum = attnum),
          format_type(atttypid, atttypmod), p_row, attname)
        ELSE format('%s.%I', p_row, attname) END, ', ' ORDER BY attnum),
      array_agg(attname) FILTER (WHERE attgenerated <> 'v'))
    END
  FROM pg_attribute
  WHERE attrelid = p_table.relation AND attnum > 0 AND NOT attisdropped
    AND (p_table.columns IS NULL OR attname = ANY (p_table.columns))
$$;

-- DDL for one trigger function. The settings fix every type's text form.
CREATE OR REPLACE FUNCTION postg_realtime.trigger_function_ddl(
  p_name text, p_definer boolean, p_makes_images boolean, p_statements text
) RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT format(
    'CREATE OR REPLACE FUNCTION postg_realtime.%1$I() RETURNS trigger LANGUAGE plpgsql SECURITY %2$s
       SET search_path = pg_catalog, pg_temp %3$s AS %4$L;
     ALTER FUNCTION postg_realtime.%1$I() OWNER TO %5$s;
     SELECT postg_realtime.revoke_from_others(%6$L);',
    p_name, CASE WHEN p_definer THEN 'DEFINER' ELSE 'INVOKER' END,
    CASE WHEN p_makes_images THEN
      'SET timezone = ''UTC'' SET datestyle = ''ISO'' SET intervalstyle = postgres
       SET extra_float_digits = 1 SET bytea_output = hex SET lc_monetary = ''C''
       SET quote_all_identifiers = off' END,
    format('#variable_conflict use_column
      DECLARE
        op "char" := coalesce(TG_ARGV[0], TG_OP);
        old_image text;
        new_image text;
      BEGIN
        %s
        RETURN NULL;
      END', p_statements),
    schema_owner(), p_name)
$$;

CREATE OR REPLACE FUNCTION postg_realtime.capture_functions_ddl(p_table postg_realtime.tables,
                                                                p_staged boolean)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  make_images text := format('IF op <> ''I'' THEN %s END IF; IF op <> ''D'' THEN %s END IF;',
                             image_statement(p_table, 'old'), image_statement(p_table, 'new'));
  -- A partition's trigger is silent if it is detached, or if the whole table was truncated and
  -- this transaction has written nothing since.
  on_truncate text := format(
    'IF op = ''T'' THEN
       PERFORM set_config(''postg_realtime.truncated_%1$s'',
                          postg_realtime.append_event(%1$s, op)::text, true);
     ELSIF pg_partition_root(TG_RELID) <> TG_RELID THEN
       IF current_setting(''postg_realtime.truncated_%1$s'', true) <> '''' THEN
         IF current_setting(''postg_realtime.truncated_%1$s'')
             = currval(''postg_realtime.event_ids'')::text THEN
           RETURN NULL;
         END IF;
       END IF;
       PERFORM postg_realtime.append_event(%1$s, op);
     END IF;', p_table.id);
  ddl text := trigger_function_ddl('truncate_' || p_table.id, true, false, on_truncate);
BEGIN
  IF NOT p_staged THEN
    RETURN ddl || trigger_function_ddl('capture_' || p_table.id, true, true,
                                       make_images || append_statement(p_table.id));
  END IF;
  -- The settings are cleared again, as they may hold columns that the writer cannot read.
  RETURN ddl || trigger_function_ddl('image_' || p_table.id, false, true, make_images || '
      IF op <> ''I'' THEN old_image := set_config(''postg_realtime.old'', old_image, true); END IF;
      IF op <> ''D'' THEN new_image := set_config(''postg_realtime.new'', new_image, true); END IF;')
    || trigger_function_ddl('capture_' || p_table.id, true, false, '
      IF op <> ''I'' THEN
        old_image := current_setting(''postg_realtime.old'', true)
          || set_config(''postg_realtime.old'', '''', true);
      END IF;
      IF op <> ''D'' THEN
        new_image := current_setting(''postg_realtime.new'', true)
          || set_config(''postg_realtime.new'', '''', true);
      END IF;' || append_statement(p_table.id));
END
$$;

-- The triggers that a table should have. Their names sort before the user's own, so a row is
-- captured before another trigger can rewrite it.
CREATE OR REPLACE FUNCTION postg_realtime.wanted_triggers(
  p_table postg_realtime.tables, p_staged boolean, p_on_new text, p_on_old text
) RETURNS TABLE (relation regclass, name text, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT p_table.relation, format('!pgrt_%s_%s%s', p_table.id, kind, suffix),
         format('AFTER %s ON %s FOR EACH ROW %s EXECUTE FUNCTION postg_realtime.%s_%s(%s)',
                events, p_table.relation, 'WHEN (' || filter || ')', function, p_table.id,
                quote_literal(op))
  FROM (VALUES
    ('change', 'INSERT OR UPDATE OR DELETE', NULL, NULL),
    ('insert', 'INSERT', p_on_new, NULL),
    ('delete', 'DELETE', p_on_old, NULL),
    ('update', 'UPDATE', format('(%s) AND (%s)', p_on_old, p_on_new), NULL),
    ('enter', 'UPDATE', format('(%s) AND (%s) IS NOT TRUE', p_on_new, p_on_old), 'I'),
    ('leave', 'UPDATE', format('(%s) AND (%s) IS NOT TRUE', p_on_old, p_on_new), 'D')
  ) kinds(kind, events, filter, op), (VALUES
    (false, '', 'capture'), (true, '', 'image'), (true, '_log', 'capture')
  ) stages(staged, suffix, function)
  WHERE (kind = 'change') = (p_table.row_filter IS NULL) AND staged = p_staged
  UNION ALL
  -- Postgres clones row triggers to partitions, but not these.
  SELECT relid, format('!pgrt_%s_truncate', p_table.id),
         format('AFTER TRUNCATE ON %s EXECUTE FUNCTION postg_realtime.truncate_%s(%L)',
                relid::regclass, p_table.id, CASE relid WHEN p_table.relation THEN 'T' ELSE 'G' END)
  FROM unnest(postg_realtime.table_tree(p_table.relation)) relid
$$;

CREATE OR REPLACE FUNCTION postg_realtime.is_staged(p_table postg_realtime.tables) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (SELECT FROM pg_proc WHERE proname = ('image_' || p_table.id)::name
                   AND pronamespace = 'postg_realtime'::regnamespace)
$$;

CREATE OR REPLACE FUNCTION postg_realtime.drop_capture_ddl(p_table_id integer) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('DROP FUNCTION IF EXISTS postg_realtime.capture_%1$s, postg_realtime.image_%1$s,
                 postg_realtime.truncate_%1$s CASCADE;', p_table_id)
$$;

-- Brings a table's functions and triggers up to date, locking it only if a trigger must change.
-- `p_rebuild` replaces all triggers.
CREATE OR REPLACE FUNCTION postg_realtime.apply_capture(
  p_table postg_realtime.tables, p_on_new text, p_on_old text, p_rebuild boolean, p_attempts integer
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  staged boolean := may_run_foreign_code(p_table.relation) OR EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = p_table.relation AND attgenerated = 'v');
  dropping boolean := (p_rebuild OR staged <> is_staged(p_table)) AND EXISTS (
    SELECT FROM pg_proc WHERE proname = ('capture_' || p_table.id)::name
      AND pronamespace = 'postg_realtime'::regnamespace);
  functions text := capture_functions_ddl(p_table, staged);
  triggers text;
  relations oid[];
BEGIN
  SELECT string_agg(format('CREATE TRIGGER %I %s;', name, definition) || CASE
           WHEN p_table.capture_replicated
           THEN format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I;', relation, name) ELSE '' END, ''),
         array_agg(relation::oid)
  INTO triggers, relations
  FROM wanted_triggers(p_table, staged, p_on_new, p_on_old)
  WHERE dropping OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = name);

  IF triggers IS NULL THEN
    EXECUTE functions;
  ELSE
    PERFORM run_ddl_gently(
      concat(CASE WHEN dropping THEN drop_capture_ddl(p_table.id) END, functions, triggers),
      relations, dropping, p_attempts);
  END IF;
END
$$;
