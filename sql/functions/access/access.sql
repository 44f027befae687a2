-- What a matcher needs to know of a column. `kind` names the types that it can compare by itself,
-- and `element` is that of an array's elements.
CREATE OR REPLACE FUNCTION postg_realtime.describe_column(p_type oid, p_collation oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
  base pg_type;
  sorting jsonb;
BEGIN
  LOOP
    SELECT * INTO base FROM pg_type WHERE oid = p_type;
    EXIT WHEN base.typtype <> 'd';
    p_type := base.typbasetype;
  END LOOP;
  IF p_collation <> 0 THEN
    -- The catalogs' column names differ between versions, hence to_jsonb.
    SELECT jsonb_build_object(
      'collation', format('%s.%I', collnamespace::regnamespace, collname),
      'deterministic', collisdeterministic,
      'bytewise', CASE collprovider
        WHEN 'c' THEN collcollate IN ('C', 'POSIX')
        WHEN 'b' THEN true
        WHEN 'd' THEN (
          SELECT CASE coalesce(to_jsonb(d)->>'datlocprovider', 'c')
            WHEN 'c' THEN datcollate IN ('C', 'POSIX') WHEN 'b' THEN true ELSE false END
          FROM pg_database d WHERE datname = current_database())
        ELSE false END)
    INTO sorting FROM pg_collation WHERE oid = p_collation;
  END IF;
  RETURN coalesce(sorting, '{}') || jsonb_build_object(
    'type', format_type(p_type, -1),
    'kind', CASE
      WHEN p_type < 16384 AND base.typcategory NOT IN ('A', 'C') THEN base.typname
      WHEN base.typcategory IN ('A', 'C') THEN 'container'
      WHEN base.typtype = 'e' AND NOT EXISTS (
        SELECT FROM pg_cast WHERE castsource = p_type AND casttarget = 'json'::regtype) THEN 'enum'
      END,
    'element', CASE WHEN base.typinput = 'array_in'::regproc
      THEN postg_realtime.describe_column(base.typelem, 0)->'kind' END,
    'labels', CASE base.typtype WHEN 'e' THEN
      ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = p_type ORDER BY oid) END,
    -- An extension's type brings its own operators, which no search_path need reach.
    'operators', CASE WHEN p_type >= 16384 AND base.typtype = 'b' THEN (
      SELECT jsonb_object_agg(oprname, oprnamespace::regnamespace) FROM pg_operator
      WHERE oprleft = p_type AND oprnamespace = base.typnamespace) END);
END
$$;

-- What `pg_has_role` calls the right to SET ROLE. Since PostgreSQL 16 a member need not have it.
CREATE OR REPLACE FUNCTION postg_realtime.right_to_set_role() RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN pg_catalog.current_setting('server_version_num')::integer >= 160000 THEN 'SET'
              ELSE 'MEMBER' END
$$;

-- {"denied": reason} if the calling device may not subscribe to a table or view as this role, and
-- otherwise NULL.
CREATE OR REPLACE FUNCTION postg_realtime.access_denial(p_relation pg_class, p_role name)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  reader oid := (SELECT oid FROM pg_roles WHERE rolname = p_role);
BEGIN
  IF reader IS NULL THEN
    RETURN jsonb_build_object('denied', format('role %I does not exist', p_role),
                              'unknown_role', true);
  ELSIF NOT pg_has_role(session_user, reader, 'MEMBER') THEN
    RETURN jsonb_build_object('denied', format(
      'the device''s role is not a member of role %1$I; run GRANT %1$I TO %2$I',
      p_role, session_user));
  ELSIF NOT pg_has_role(session_user, reader, right_to_set_role()) THEN
    RETURN jsonb_build_object('denied', format(
      'the device''s role may not SET ROLE to %1$I; run GRANT %1$I TO %2$I WITH SET TRUE',
      p_role, session_user));
  ELSIF NOT has_schema_privilege(reader, p_relation.relnamespace, 'USAGE')
      OR NOT has_any_column_privilege(reader, p_relation.oid, 'SELECT') THEN
    RETURN jsonb_build_object('denied', format(
      'role %I may not read %s.%I; grant it USAGE on the schema and SELECT on the %s', p_role,
      p_relation.relnamespace::regnamespace, p_relation.relname,
      CASE p_relation.relkind WHEN 'v' THEN 'view' ELSE 'table' END));
  ELSIF NOT has_column_privilege(reader, 'subscriptions'::regclass, 'topic', 'INSERT') THEN
    RETURN jsonb_build_object('denied', format(
      'role %1$I is not among subscribable_roles; run SELECT postg_realtime.grant_subscriber(%2$L)',
      p_role, reader::regrole));
  END IF;
  RETURN NULL;
END
$$;

-- What feeds and live queries alike need to know of a table or view, as one role may see it. Instead
-- of that, it returns {"ended": reason} or {"denied": reason}. A view has no `p_table`.
CREATE OR REPLACE FUNCTION postg_realtime.describe_relation(
  p_relation oid, p_table postg_realtime.tables, p_role name
) RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  c pg_class;
  reader oid := (SELECT oid FROM pg_roles WHERE rolname = p_role);
  name text;
  denial jsonb;
  spellings jsonb;
BEGIN
  SELECT * INTO c FROM pg_class WHERE oid = p_relation;
  IF NOT FOUND THEN
    RETURN jsonb_build_object('ended', coalesce(
      'table ' || quote_ident(p_table.schema_name) || '.' || quote_ident(p_table.table_name),
      'the table or view') || ' was dropped');
  END IF;
  name := format('%s.%I', c.relnamespace::regnamespace, c.relname);
  denial := access_denial(c, p_role);
  IF denial IS NOT NULL THEN
    RETURN denial;
  ELSIF p_table.active IS NOT TRUE AND NOT is_users_view(c) THEN
    RETURN jsonb_build_object('ended',
      concat(format('table %s is no longer subscribable', name), ': ' || p_table.problem));
  END IF;

  spellings := column_spellings(c.oid);
  RETURN jsonb_build_object(
    'name', name,
    'bare_name', quote_ident(c.relname),
    'topic', coalesce(p_table.schema_name || '.' || p_table.table_name,
                      (SELECT nspname || '.' || c.relname FROM pg_namespace WHERE oid = c.relnamespace)),
    'reads_all', has_table_privilege(reader, c.oid, 'SELECT'),
    'key', key_columns(c.oid),
    'has_name_tags', has_name_tags(c.oid),
    'columns', ARRAY(
      SELECT describe_column(atttypid, attcollation) || jsonb_build_object(
        'name', attname,
        'number', attnum,
        'camel', spellings->(attname::text)->1,
        'json_cast', has_json_cast(atttypid),
        'captured', p_table.columns IS NULL OR attname = ANY (p_table.columns),
        'readable', has_column_privilege(reader, c.oid, attnum, 'SELECT'))
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
      ORDER BY attnum));
END
$$;

-- A subscribable table as one role may see it. Instead of that, it returns {"ended": reason} once
-- capture has ended, {"denied": reason} if the role has no access, and {"busy": true} while the
-- table is locked or its row in `tables` awaits repair.
CREATE OR REPLACE FUNCTION postg_realtime.describe_table(p_table_id integer, p_role name)
RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '10ms'
SET quote_all_identifiers = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  t tables;
  described jsonb;
BEGIN
  SELECT * INTO t FROM tables WHERE id = p_table_id;
  IF t.id IS NULL THEN
    RETURN CASE WHEN p_table_id IN (SELECT lost_table_ids(false)) THEN '{"busy": true}'::jsonb
      ELSE '{"ended": "postg_realtime was replaced, and no longer knows the table; subscribe again"}' END;
  END IF;
  described := describe_relation(t.relation, t, p_role);
  IF described ?| '{ended,denied}' THEN
    RETURN described;
  END IF;
  RETURN described || jsonb_build_object(
    'row_filter', installed_row_filter(t, 'insert'),
    'row_security', (SELECT relrowsecurity FROM pg_class WHERE oid = t.relation),
    'captures_context', t.context IS NOT NULL,
    'names_reused_at', t.names_reused_at,
    'policy', CASE WHEN t.check_rls
      THEN describe_policy(t, (SELECT oid FROM pg_roles WHERE rolname = p_role)) END);
EXCEPTION
  WHEN lock_not_available THEN
    RETURN '{"busy": true}';
  WHEN SQLSTATE 'RTDEN' THEN
    RETURN jsonb_build_object('denied', SQLERRM);
END
$$;
