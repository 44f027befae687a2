-- Each subscribable table has trigger functions of its own, generated here. Dropping them removes
-- the triggers even without owning the table.
--
-- `to_json` runs any cast to json that a column's type has. Where somebody less trusted than the
-- schema's owner could supply one, capture is staged: `image_N_OP` makes the images with the
-- writer's own rights and leaves them in two settings, and `capture_N_OP`, which fires next, only
-- appends them. Otherwise `capture_N_OP` does both.
--
-- Every expression and SET clause adds about 3% to the cost of capturing a one-row write. So each
-- operation has a function of its own, which fixes only the settings that its columns depend on.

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

-- Whether no setting but `timezone` and `extra_float_digits` affects a type's JSON.
CREATE OR REPLACE FUNCTION postg_realtime.is_plain_type(p_type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM pg_type WHERE oid = p_type AND (
      typtype = 'e'
      OR oid = ANY ('{bool, int2, int4, int8, numeric, float4, float8, text, varchar, bpchar, name,
                      uuid, json, jsonb, date, time, timetz, timestamp, timestamptz, inet, cidr,
                      macaddr, bit, varbit, tsvector, int4range, int8range, numrange}'::regtype[])
      OR CASE WHEN typtype = 'd' THEN is_plain_type(typbasetype)
              WHEN typcategory = 'A' THEN is_plain_type(typelem) END));
END
$$;

-- The SET clauses that fix the form of a table's images.
CREATE OR REPLACE FUNCTION postg_realtime.image_settings(p_table regclass, p_staged boolean)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT concat('SET timezone = ''UTC'' SET extra_float_digits = 1',
    CASE WHEN p_staged OR NOT bool_and(is_plain_type(atttypid)) THEN
      ' SET datestyle = ''ISO'' SET intervalstyle = postgres SET bytea_output = hex
        SET lc_monetary = ''C'' SET quote_all_identifiers = off' END)
  FROM pg_attribute WHERE attrelid = p_table AND attnum > 0 AND NOT attisdropped
$$;

-- PL/pgSQL that sets `old_image` or `new_image` from the record `p_row`, or NULL if `to_json` alone
-- will do. Naming columns is needed for a column list and for virtual columns. That code goes stale
-- with the next ALTER TABLE, so it falls back on slower ways until the change is noticed, and never
-- fails the write.
CREATE OR REPLACE FUNCTION postg_realtime.image_statement(p_table postg_realtime.tables, p_row text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO'
SET intervalstyle = postgres SET extra_float_digits = 1 AS $$
  SELECT CASE WHEN p_table.columns IS NOT NULL OR bool_or(attgenerated = 'v')
    THEN format(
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

-- PL/pgSQL that appends a row change to the current log table. The images are given as expressions.
CREATE OR REPLACE FUNCTION postg_realtime.append_statement(p_table_id integer, p_op "char",
                                                           p_old text, p_new text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format(
    'slot := pg_sequence_last_value(''postg_realtime.current_slot'');
     IF slot > 1 THEN IF slot = 3 THEN %1$s3 %2$s ELSE %1$s2 %2$s END IF;
     ELSIF slot = 1 THEN %1$s1 %2$s ELSE %1$s0 %2$s END IF;',
    'INSERT INTO postg_realtime.events_',
    format('VALUES (nextval(''postg_realtime.event_ids''), pg_current_xact_id(), clock_timestamp(),
                    %s, %L, %s, %s);', p_table_id, p_op, coalesce(p_old, 'NULL'),
           coalesce(p_new, 'NULL')))
$$;

-- Postgres ignores an AFTER trigger's result. NEW, unlike NULL, is no expression to prepare.
CREATE OR REPLACE FUNCTION postg_realtime.trigger_function_ddl(p_name text, p_clauses text,
                                                               p_statements text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT format(
    'CREATE OR REPLACE FUNCTION postg_realtime.%1$I() RETURNS trigger LANGUAGE plpgsql
       SET search_path = pg_catalog, pg_temp %2$s AS %3$L;
     ALTER FUNCTION postg_realtime.%1$I() OWNER TO %4$s;
     SELECT postg_realtime.revoke_from_others(%1$L);',
    p_name, p_clauses,
    format('#variable_conflict use_column
      DECLARE
        slot bigint;
        old_image text;
        new_image text;
      BEGIN
        %s
        RETURN NEW;
      END', p_statements),
    schema_owner())
$$;

-- DDL for the functions that capture 'insert', 'update' or 'delete'.
CREATE OR REPLACE FUNCTION postg_realtime.row_functions_ddl(p_table postg_realtime.tables,
                                                            p_op text, p_staged boolean)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  suffix text := format('_%s_%s', p_table.id, p_op);
  settings text := image_settings(p_table.relation, p_staged);
  make_images text;
  images jsonb;
  append text;
BEGIN
  -- Staged images are cleared again, as they may hold columns that the writer cannot read.
  SELECT string_agg(concat(statement, CASE WHEN p_staged THEN format(
           '%1$s_image := set_config(''postg_realtime.%1$s'', %2$s, true);', side, image) END), ''),
         jsonb_object_agg(side, CASE WHEN p_staged THEN format(
           'current_setting(''postg_realtime.%1$s'', true)
              || set_config(''postg_realtime.%1$s'', '''', true)', side) ELSE image END)
  INTO make_images, images
  FROM (VALUES ('old', 'insert'), ('new', 'delete')) sides(side, absent_from),
    image_statement(p_table, side) statement,
    format(CASE WHEN statement IS NULL THEN 'to_json(%s)::text' ELSE '%s_image' END, side) image
  WHERE p_op <> absent_from;

  append := append_statement(p_table.id, translate(p_op, 'iud', 'IUD')::"char", images->>'old',
                             images->>'new');
  IF p_staged THEN
    RETURN trigger_function_ddl('image' || suffix, settings, make_images)
      || trigger_function_ddl('capture' || suffix, 'SECURITY DEFINER', append);
  END IF;
  RETURN trigger_function_ddl('capture' || suffix, 'SECURITY DEFINER ' || settings,
                              make_images || append);
END
$$;

-- The trigger's argument is T on the table itself and G on a partition. A partition's trigger is
-- silent if it is detached, or if the whole table was truncated and this transaction has written
-- nothing since.
CREATE OR REPLACE FUNCTION postg_realtime.truncate_function_ddl(p_table_id integer) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT trigger_function_ddl(format('capture_%s_truncate', p_table_id), 'SECURITY DEFINER', format(
    'IF TG_ARGV[0] = ''T'' THEN
       PERFORM set_config(''postg_realtime.truncated_%1$s'',
                          postg_realtime.append_event(%1$s, ''T'')::text, true);
     ELSIF pg_partition_root(TG_RELID) <> TG_RELID THEN
       IF current_setting(''postg_realtime.truncated_%1$s'', true) <> '''' THEN
         IF current_setting(''postg_realtime.truncated_%1$s'')
             = currval(''postg_realtime.event_ids'')::text THEN
           RETURN NULL;
         END IF;
       END IF;
       PERFORM postg_realtime.append_event(%1$s, ''G'');
     END IF;', p_table_id))
$$;

CREATE OR REPLACE FUNCTION postg_realtime.capture_functions_ddl(p_table postg_realtime.tables,
                                                                p_staged boolean)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT truncate_function_ddl(p_table.id) || string_agg(row_functions_ddl(p_table, op, p_staged), '')
  FROM unnest('{insert,update,delete}'::text[]) op
$$;

CREATE OR REPLACE FUNCTION postg_realtime.drop_capture_ddl(p_table_id integer) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('DROP FUNCTION IF EXISTS %s CASCADE;',
                string_agg(format('postg_realtime.%s_%s_%s', stage, p_table_id, op), ', '))
  FROM unnest('{capture,image}'::text[]) stage, unnest('{insert,update,delete,truncate}'::text[]) op
$$;

-- Whether a table has generated functions of a stage, 'capture' or 'image'.
CREATE OR REPLACE FUNCTION postg_realtime.has_stage(p_table_id integer, p_stage text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (SELECT FROM pg_proc WHERE proname = format('%s_%s_insert', p_stage, p_table_id)::name
                   AND pronamespace = 'postg_realtime'::regnamespace)
$$;
