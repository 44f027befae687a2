-- Each row of `tables` has a record, from which it is put back if it is lost. Its triggers outlive
-- the row, and without it they would fill the log under an id that the next table would be given.

-- A row's settings, without what has merely been noticed about its table.
CREATE OR REPLACE FUNCTION postg_realtime.settings_of(p_table postg_realtime.tables) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
  SELECT to_jsonb(p_table) - '{digest, layout, spellings, column_numbers, names_reused_at}'::text[]
$$;

CREATE OR REPLACE FUNCTION postg_realtime.record_changed_table() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  -- After a restore, anybody may be able to put this function on a table of their own.
  IF TG_RELID = 'tables'::regclass THEN
    PERFORM keep_record('table', NEW.id::text, settings_of(NEW));
  END IF;
  RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER record_changed_table AFTER INSERT OR UPDATE ON postg_realtime.tables
FOR EACH ROW EXECUTE FUNCTION postg_realtime.record_changed_table();

-- Catches up with renames, and with rows that were written while that trigger was disabled.
CREATE OR REPLACE FUNCTION postg_realtime.refresh_table_records() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  stale tables;
BEGIN
  FOR stale IN
    SELECT t.* FROM tables t LEFT JOIN records('table') ON key = t.id::text
    WHERE value IS DISTINCT FROM settings_of(t) FOR UPDATE OF t SKIP LOCKED
  LOOP
    PERFORM keep_record('table', stale.id::text, settings_of(stale));
  END LOOP;
END
$$;

-- The ids that have a record but no row. Release 1.0 kept no records, so capture functions count too.
CREATE OR REPLACE FUNCTION postg_realtime.lost_table_ids(p_thorough boolean) RETURNS SETOF integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  SELECT key::integer FROM records('table')
  UNION ALL
  SELECT split_part(proname, '_', 2)::integer FROM pg_proc
  WHERE p_thorough AND proname ~ '^capture_[0-9]+_truncate$'
    AND pronamespace = 'postg_realtime'::regnamespace
  EXCEPT
  SELECT id FROM tables;
END
$$;

-- The table that a lost row was about: the one of the recorded name, unless that was renamed and so
-- exactly one other has the triggers.
CREATE OR REPLACE FUNCTION postg_realtime.find_lost_table(p_id integer, p_name text) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
  WITH named AS (
    SELECT oid FROM pg_class
    WHERE relname = (parse_ident(p_name))[2]::name AND oid::regclass::text = p_name
  ), triggered AS (
    SELECT tgrelid AS oid FROM pg_trigger
    WHERE tgname = format('!pgrt_%s_insert', p_id)::name AND tgparentid = 0)
  SELECT coalesce((SELECT oid FROM named JOIN triggered USING (oid)),
                  (SELECT min(oid) FROM triggered HAVING count(*) = 1),
                  (SELECT oid FROM named))::regclass
$$;

-- Writes: tables.
CREATE OR REPLACE FUNCTION postg_realtime.restore_table_row(p_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  settings jsonb := coalesce(
    (SELECT value FROM records('table') WHERE key = p_id::text),
    jsonb_build_object('id', p_id, 'schema_name', '', 'table_name', '', 'active', false,
                       'problem', 'its settings were lost; call make_subscribable again'));
  -- A dropped table is recorded as its bare OID.
  found_table regclass := find_lost_table(p_id, substring(settings->>'relation' FROM '.*[.].*'));
BEGIN
  IF found_table IS NULL OR EXISTS (SELECT FROM tables WHERE relation = found_table) THEN
    settings := settings || '{"relation": null, "active": false}';
  ELSE
    settings := settings || jsonb_build_object('relation', found_table::oid);
  END IF;
  EXECUTE format(
    'INSERT INTO tables (%1$s) OVERRIDING SYSTEM VALUE
     SELECT %1$s FROM jsonb_populate_record(NULL::tables, $1)',
    (SELECT string_agg(quote_ident(key), ', ') FROM jsonb_object_keys(settings) key))
  USING settings;
END
$$;

-- `make_subscribable` may be the first call after the rows were lost. It then takes over its table's
-- old row, or gets an id that no triggers use yet.
CREATE OR REPLACE FUNCTION postg_realtime.repair_before_new_table() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM lost_table_ids(false) UNION ALL SELECT FROM tables WHERE id = NEW.id) THEN
    RETURN NEW;
  END IF;
  PERFORM sync_epoch();
  IF NOT EXISTS (SELECT FROM tables WHERE relation = NEW.relation) THEN
    NEW.id := nextval('tables_id_seq');
    RETURN NEW;
  ELSIF EXISTS (SELECT FROM commented_tables() c WHERE c.relation = NEW.relation) THEN
    -- The caller may be a device that would put the default settings in place of the recorded ones.
    RAISE 'postg_realtime.tables has lost its row for %', NEW.relation USING ERRCODE = '55P03',
      HINT = 'Run pgrt install, or start a device, and try again.';
  END IF;
  RETURN NULL;
END
$$;

-- A row that is loaded from a dump has its name already.
CREATE OR REPLACE TRIGGER repair_before_new_table BEFORE INSERT ON postg_realtime.tables
FOR EACH ROW WHEN (NEW.active AND NEW.table_name = '')
EXECUTE FUNCTION postg_realtime.repair_before_new_table();
