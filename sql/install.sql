-- Installs or upgrades libpgrt's schema, postg_realtime, to version @VERSION@, and repairs it.
-- One statement: atomic, repeatable, and safe beside other installers.
DO $install$
DECLARE
  installed integer := 0;
  last_breaking integer;
  caller_role text := pg_catalog.current_setting('role');
  caller_path text := pg_catalog.current_setting('search_path');
  caller_checks text := pg_catalog.current_setting('check_function_bodies');
  caller_timeout text := pg_catalog.current_setting('lock_timeout');
  schema_owner name;
  old_objects oid[] := '{}';
  publication name;
  backup_role name;
BEGIN
  PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
  IF current_setting('server_version_num')::integer < 140000 THEN
    RAISE 'libpgrt needs PostgreSQL 14 or later, but this server is %',
      current_setting('server_version') USING ERRCODE = '55000';
  ELSIF getdatabaseencoding() <> 'UTF8' THEN
    RAISE 'libpgrt needs a UTF8 database, but this one is %', getdatabaseencoding()
      USING ERRCODE = '55000', HINT = 'Create the database with ENCODING ''UTF8''.';
  END IF;
  PERFORM pg_advisory_xact_lock(x'70677274'::integer, 1);

  SELECT pg_get_userbyid(nspowner) INTO schema_owner FROM pg_namespace
  WHERE nspname = 'postg_realtime';
  IF schema_owner IS NULL THEN
    IF NOT has_database_privilege(current_database(), 'CREATE') THEN
      RAISE 'role % may not create the schema postg_realtime', current_user USING ERRCODE = '42501',
        HINT = 'Install as the database''s owner, or grant CREATE on the database.';
    END IF;
    CREATE SCHEMA postg_realtime;
  ELSIF NOT EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'postg_realtime' AND c.relname = 'libpgrt_witness'
  ) THEN
    RAISE 'the schema postg_realtime exists but does not belong to libpgrt' USING ERRCODE = '55000',
      HINT = 'Stop whatever uses it, drop or rename it, and install again.';
  ELSE
    -- Unlike the rows of `migrations`, these records are in every dump. Version 1 kept none.
    SELECT coalesce(max(version), 1), max(version) FILTER (WHERE breaking) INTO installed, last_breaking
    FROM (SELECT split_part(proname, '_', 3)::integer, (substr(prosrc, 4)::jsonb->'breaking')::boolean
          FROM pg_proc WHERE proname ~ '^record_migration_'
            AND pronamespace = 'postg_realtime'::regnamespace) recorded(version, breaking);
    IF greatest(last_breaking, (SELECT max(version) FROM postg_realtime.migrations WHERE breaking))
        > @VERSION@ THEN
      RAISE 'the schema postg_realtime is newer than this release of libpgrt'
        USING ERRCODE = '55000', HINT = 'Upgrade libpgrt.';
    END IF;
  END IF;

  IF installed < @VERSION@ THEN
    -- Whoever upgrades, every object keeps one owner.
    PERFORM set_config('role', coalesce(schema_owner, current_user), true);
    -- Functions may call those that are defined after them.
    PERFORM set_config('check_function_bodies', 'off', true);
    IF installed > 0 THEN
      -- A restore adds this trigger after the rows, which would not fit the upgraded tables.
      IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'postg_realtime.subscriptions'::regclass) THEN
        RAISE 'the schema postg_realtime lacks its triggers' USING ERRCODE = '55000',
          HINT = 'Let the restore finish, or run pgrt uninstall and pgrt install.';
      END IF;
@UPGRADE_LOCKS@
      DELETE FROM postg_realtime.migrations WHERE version > installed;
      INSERT INTO postg_realtime.migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
      old_objects := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace
        UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'postg_realtime'::regnamespace
        UNION ALL SELECT 'postg_realtime'::regnamespace);
    END IF;

@MIGRATIONS@
@FUNCTIONS@
    PERFORM postg_realtime.keep_record('migration', version::text,
                                       jsonb_build_object('breaking', breaking))
    FROM postg_realtime.migrations;
    PERFORM postg_realtime.reset_privileges(old_objects);
    -- Has each table's capture functions generated again.
    UPDATE postg_realtime.tables SET digest = NULL;
    PERFORM set_config('check_function_bodies', caller_checks, true);
    PERFORM set_config('lock_timeout', caller_timeout, true);
    PERFORM set_config('role', caller_role, true);
  END IF;

  PERFORM postg_realtime.repair_installation();
  PERFORM postg_realtime.sync_epoch();

  FOR backup_role IN
    SELECT rolname FROM pg_roles
    WHERE oid >= 16384 AND NOT (rolsuper OR rolbypassrls)
      AND pg_has_role(oid, 'pg_read_all_data', 'USAGE')
      AND NOT pg_has_role(oid, coalesce(schema_owner, current_user), 'USAGE')
  LOOP
    RAISE WARNING 'pg_dump as role % will fail on the row-level security of postg_realtime.subscriptions',
      quote_ident(backup_role) USING HINT = format(
        'Run ALTER ROLE %I BYPASSRLS, or pass pg_dump --enable-row-security.', backup_role);
  END LOOP;
  FOR publication IN SELECT pubname FROM pg_publication WHERE puballtables LOOP
    RAISE WARNING 'publication % is FOR ALL TABLES, so it includes libpgrt''s log, and a subscriber without the schema postg_realtime will stop',
      quote_ident(publication) USING HINT = 'Publish named tables or schemas instead.';
  END LOOP;
  PERFORM set_config('search_path', caller_path, true);
END
$install$;
