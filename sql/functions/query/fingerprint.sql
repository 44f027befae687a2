-- How a device notices that a live query's definition has changed. It asks in every round, so all is
-- found by index, in a few statements whose plans are kept. A catalog row counts by its `xmin`,
-- except where TRUNCATE, VACUUM or capture's upkeep make new versions that mean the same.
--
-- A cast to bigint keeps the planner from using an index for that condition, where it would be the
-- worse one. Objects that users have made have OIDs from 16384.

-- The words of a body, and more. Without quoted names, this is many times quicker than `body_tokens`.
-- It has no SET clause, so that it is inlined.
CREATE OR REPLACE FUNCTION postg_realtime.rough_words(p_body text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN pg_catalog.strpos(p_body, '"') > 0 THEN postg_realtime.body_tokens(p_body, true)
    ELSE pg_catalog.regexp_split_to_array(pg_catalog.lower(p_body COLLATE pg_catalog."C"),
                                          '[^a-z0-9_$\u0080-\U0010ffff]+') END
$$;

CREATE OR REPLACE FUNCTION postg_realtime.version_hash(p_xmin xid, p_key bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.hash_array_extended(ARRAY[p_xmin], p_key)
$$;

-- The types of users that a policy, a view's rule or a function names. It is inlined, and OFFSET keeps
-- it one probe for each object.
CREATE OR REPLACE FUNCTION postg_realtime.types_used_by(p_catalog regclass, p_object oid)
RETURNS SETOF oid LANGUAGE sql STABLE AS $$
  SELECT refobjid FROM pg_catalog.pg_depend
  WHERE classid = p_catalog AND objid = p_object
    AND refclassid::bigint = 'pg_catalog.pg_type'::pg_catalog.regclass::bigint OFFSET 0
$$;

-- A hash of the relations' definitions, capture and partitions. Also returns what else they name.
CREATE OR REPLACE FUNCTION postg_realtime.relations_hash(
  p_relations oid[], OUT hash numeric, OUT names name[], OUT schemas oid[], OUT view_owners oid[],
  OUT row_types oid[], OUT types oid[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
  SELECT sum(hash_record_extended(ROW(relname, relnamespace, relowner, relrowsecurity,
                                      relforcerowsecurity, relacl, reloptions), oid::bigint)),
    array_agg(relname), array_agg(relnamespace), array_agg(relowner) FILTER (WHERE relkind = 'v'),
    array_agg(reltype)
  INTO hash, names, schemas, view_owners, row_types
  FROM pg_class WHERE oid = ANY (p_relations);

  SELECT hash + sum(part), array_agg(type) FILTER (WHERE type >= 16384) INTO hash, types FROM (
    SELECT version_hash(xmin, attrelid::bigint << 16 | attnum) # CASE WHEN attcollation >= 16384
             THEN (SELECT version_hash(xmin, 0) FROM pg_collation WHERE oid = attcollation) ELSE 0 END,
           atttypid
    FROM pg_attribute WHERE attrelid = ANY (p_relations) AND attnum > 0
    UNION ALL
    SELECT version_hash(p.xmin, p.oid::bigint), type FROM pg_policy p
    LEFT JOIN LATERAL types_used_by('pg_policy', p.oid) type ON true
    WHERE polrelid = ANY (p_relations)
    UNION ALL
    SELECT version_hash(r.xmin, r.oid::bigint), type FROM pg_rewrite r
    LEFT JOIN LATERAL types_used_by('pg_rewrite', r.oid) type ON true
    WHERE ev_class = ANY (p_relations)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL FROM pg_trigger
    WHERE tgrelid = ANY (p_relations) AND tgname > '!pgrt_' AND tgname < '!pgrt`'
    UNION ALL
    SELECT hash_record_extended(ROW(indkey::smallint[], indnkeyatts, indisprimary, indimmediate,
                                    indpred IS NULL, indcollation), indrelid::bigint), NULL
    FROM pg_index WHERE indrelid = ANY (p_relations) AND indisunique AND indisvalid
    UNION ALL
    SELECT version_hash(xmin, oid::bigint) # CASE WHEN confrelid = ANY (p_relations) THEN 0
             ELSE hash_array_extended(ARRAY(
               SELECT attname FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)
             ), 0) END, NULL
    FROM pg_constraint WHERE conrelid = ANY (p_relations) AND contype = 'f'
    UNION ALL
    SELECT version_hash(xmin, inhrelid::bigint), NULL FROM pg_inherits
    WHERE inhparent = ANY (p_relations)
    UNION ALL
    SELECT hash_record_extended(ROW(inhparent, logged_as(inhrelid)), inhrelid::bigint), NULL
    FROM pg_inherits WHERE inhrelid = ANY (p_relations) AND inhparent <> ALL (p_relations)
    UNION ALL
    SELECT hash_record_extended(ROW(schema_name, table_name, active, row_filter, columns,
                                    capture_replicated, check_rls, concerns), id), NULL
    FROM tables WHERE relation = ANY (p_relations::regclass[])
  ) facts(part, type);
END
$$;

-- A hash of the functions' definitions. Also returns the text that is read again whenever they run,
-- and what else they name. `paths` is their search_paths as one.
CREATE OR REPLACE FUNCTION postg_realtime.functions_hash(
  p_functions oid[], OUT hash numeric, OUT bodies text, OUT words name[], OUT paths text,
  OUT schemas oid[], OUT definers oid[], OUT types oid[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
  SELECT sum(version_hash(xmin, oid::bigint)),
    string_agg(prosrc, chr(10)) FILTER (WHERE oid >= 16384 AND probin IS NULL),
    string_agg((SELECT substr(setting, length('search_path=') + 1) FROM unnest(proconfig) setting
                WHERE starts_with(setting, 'search_path=')), ','),
    array_agg(pronamespace) FILTER (WHERE oid >= 16384), array_agg(proowner) FILTER (WHERE prosecdef),
    array_agg(proname) FILTER (WHERE oid >= 16384)
  INTO hash, bodies, paths, schemas, definers, words
  FROM pg_proc WHERE oid = ANY (p_functions);
  IF schemas IS NOT NULL THEN
    words := ARRAY(SELECT unnest(words) UNION SELECT unnest(rough_words(bodies)::name[]));
    types := ARRAY(SELECT type FROM unnest(p_functions) f, types_used_by('pg_proc', f) type);
  END IF;
END
$$;

-- A hash of the relations, types, functions and operators that the names and bodies could mean in
-- these schemas. Also returns the schemas that have any, and the types by those names.
CREATE OR REPLACE FUNCTION postg_realtime.namesakes_hash(
  p_names name[], p_bodies text, p_schemas oid[], OUT hash numeric, OUT schemas oid[], OUT types oid[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
  -- Going schema by schema passes over the namesakes that other tenants' schemas hold.
  SELECT sum(hashoidextended(oid, schema::bigint)), array_agg(schema),
    array_agg(oid) FILTER (WHERE is_type)
  INTO hash, schemas, types
  FROM (
    SELECT namesakes.*, schema FROM unnest(p_schemas) schema, LATERAL (
      -- Each table and view has a type by its name.
      SELECT oid, typrelid = 0 FROM pg_type WHERE typname = ANY (p_names) AND typnamespace = schema
      UNION ALL
      SELECT oid, false FROM pg_proc
      WHERE p_bodies IS NOT NULL AND proname = ANY (p_names) AND pronamespace = schema
      OFFSET 0) namesakes
    UNION ALL
    SELECT oid, false, oprnamespace FROM pg_operator
    WHERE p_bodies IS NOT NULL AND oid >= 16384 AND oprnamespace::bigint = ANY (p_schemas::bigint[])
      AND strpos(p_bodies, oprname) > 0
  ) found(oid, is_type, schema);
END
$$;

-- A hash of the types and all that they are made of, and of the casts that users have made for them,
-- for the row types or between built-in types.
CREATE OR REPLACE FUNCTION postg_realtime.types_hash(p_types oid[], p_row_types oid[]) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
DECLARE
  types oid[] := ARRAY(
    SELECT part
    FROM pg_type, unnest(CASE typtype WHEN 'e' THEN ARRAY[oid] ELSE reached_types(oid) END) part
    WHERE oid = ANY (p_types) AND part >= 16384);
BEGIN
  RETURN (SELECT sum(part) FROM (
    SELECT version_hash(xmin, oid::bigint) # CASE WHEN typtype IN ('c', 'd') THEN hash_array_extended(
             ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
                   UNION ALL SELECT xmin FROM pg_constraint WHERE contypid = t.oid), 0) ELSE 0 END
    FROM pg_type t WHERE oid = ANY (types)
    UNION ALL
    SELECT version_hash(n.xmin, t.oid::bigint) FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
    WHERE t.oid = ANY (types)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint) FROM pg_enum WHERE enumtypid = ANY (types)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint)
             # coalesce((SELECT version_hash(xmin, 0) FROM pg_proc WHERE oid = castfunc), 0)
    FROM pg_cast WHERE oid >= 16384 AND (
      greatest(castsource, casttarget) < 16384 OR ARRAY[castsource, casttarget] && (types || p_row_types))
  ) facts(part));
END
$$;

-- A hash of the subscribers' and owners' attributes and memberships, and of the rights on the schemas.
CREATE OR REPLACE FUNCTION postg_realtime.rights_hash(p_subscribers name[], p_owners oid[],
                                                      p_schemas oid[])
RETURNS numeric LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    WITH RECURSIVE involved(role, membership) AS (
      SELECT oid, 0::bigint FROM pg_roles WHERE rolname = ANY (p_subscribers)
      UNION
      SELECT unnest(p_owners), 0
      UNION
      SELECT roleid, version_hash(m.xmin, member::bigint)
      FROM involved JOIN pg_auth_members m ON member = role)
    SELECT sum(part) FROM (
      SELECT hash_record_extended(ROW(oid, rolname, rolsuper, rolinherit, rolbypassrls,
          oid = (SELECT datdba FROM pg_database WHERE datname = current_database()),
          -- The catalog rows behind these two change with every other subscriber's role.
          CASE WHEN rolname = ANY (p_subscribers)
            THEN pg_has_role(session_user, oid, right_to_set_role())
              AND has_column_privilege(oid, 'subscriptions'::regclass, 'topic', 'INSERT') END),
        membership)
      FROM involved JOIN pg_roles ON oid = role
      UNION ALL
      SELECT version_hash(xmin, oid::bigint) FROM pg_namespace WHERE oid = ANY (p_schemas)
    ) facts(part));
END
$$;

-- Changes whenever `describe_source` might answer differently for a source that reaches these
-- relations and functions and one of these roles, or the same rows might give another result. Takes
-- no lock on the relations. The functions above run under its settings.
CREATE OR REPLACE FUNCTION postg_realtime.live_fingerprint(p_relations oid[], p_functions oid[],
                                                           p_roles name[])
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_hashagg = off SET jit = off AS $$
DECLARE
  relations record := relations_hash(p_relations);
  functions record := functions_hash(p_functions);
  -- Wherever a name may be looked for. Those that are named like roles stand for "$user".
  searched oid[] := ARRAY(
    SELECT DISTINCT schema FROM unnest(
      device_schemas() || functions.schemas
      || CASE WHEN functions.paths IS NOT NULL THEN path_schemas(functions.paths, NULL) END
      || ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY (functions.words || p_roles || ARRAY(
           SELECT pg_get_userbyid(definer) FROM unnest(functions.definers) definer)))) schema
    WHERE schema <> 'pg_catalog'::regnamespace);
  namesakes record := namesakes_hash(relations.names || functions.words, functions.bodies, searched);
BEGIN
  RETURN md5(concat_ws('/', relations.hash, functions.hash, namesakes.hash,
    types_hash(relations.types || functions.types || namesakes.types, relations.row_types),
    rights_hash(p_roles, relations.view_owners || functions.definers,
                relations.schemas || functions.schemas || namesakes.schemas)));
END
$$;
