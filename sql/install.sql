-- Installs or upgrades libpgrt's schema, postg_realtime, to version @VERSION@.
-- One statement: atomic, repeatable, and safe beside other installers.
DO $install$
DECLARE
  installed integer := 0;
  caller_role text := pg_catalog.current_setting('role');
  caller_path text := pg_catalog.current_setting('search_path');
  caller_checks text := pg_catalog.current_setting('check_function_bodies');
  caller_timeout text := pg_catalog.current_setting('lock_timeout');
  schema_owner name;
  publication name;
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
    IF EXISTS (SELECT FROM postg_realtime.migrations WHERE version > @VERSION@ AND breaking) THEN
      RAISE 'the schema postg_realtime is newer than this release of libpgrt'
        USING ERRCODE = '55000', HINT = 'Upgrade libpgrt.';
    END IF;
    SELECT max(version) INTO installed FROM postg_realtime.migrations;
  END IF;

  IF installed < @VERSION@ THEN
    -- Whoever upgrades, every object keeps one owner.
    PERFORM set_config('role', coalesce(schema_owner, current_user), true);
    -- Functions may call those that are defined after them.
    PERFORM set_config('check_function_bodies', 'off', true);
    IF installed > 0 THEN
@UPGRADE_LOCKS@
    END IF;

@MIGRATIONS@
@FUNCTIONS@
    PERFORM postg_realtime.reset_privileges();
    PERFORM postg_realtime.sync_epoch();
    -- Has each table's capture functions generated again.
    UPDATE postg_realtime.tables SET digest = NULL;
    PERFORM set_config('check_function_bodies', caller_checks, true);
    PERFORM set_config('lock_timeout', caller_timeout, true);
    PERFORM set_config('role', caller_role, true);
  END IF;

  FOR publication IN SELECT pubname FROM pg_publication WHERE puballtables LOOP
    RAISE WARNING 'publication % is FOR ALL TABLES, so it includes libpgrt''s log, and a subscriber without the schema postg_realtime will stop',
      quote_ident(publication) USING HINT = 'Publish named tables or schemas instead.';
  END LOOP;
  PERFORM set_config('search_path', caller_path, true);
END
$install$;
