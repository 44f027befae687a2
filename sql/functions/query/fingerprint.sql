-- How a device notices that a live query's definition has changed. It asks in every round, so all is
-- found by index, in a few statements whose plans are kept. A catalog row counts by its `xmin`,
-- except where TRUNCATE, VACUUM or capture's upkeep make new versions that mean the same.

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

-- Changes whenever `describe_source` might answer differently for a source that reaches these
-- relations and functions and one of these roles, or the same rows might give another result. Takes
-- no lock on the relations.
CREATE OR REPLACE FUNCTION postg_realtime.live_fingerprint(p_relations oid[], p_functions oid[],
                                                           p_roles name[])
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_hashagg = off SET jit = off AS $$
DECLARE
  definitions numeric;
  namesakes numeric;
  rights numeric;
  names name[];
  types oid[];
  schemas oid[];
  owners oid[];
  policies oid[];
  rules oid[];
BEGIN
  SELECT sum(hash), array_agg(name) FILTER (WHERE name IS NOT NULL),
    array_agg(other) FILTER (WHERE other_is = 'type' AND other >= 16384),
    array_agg(other) FILTER (WHERE other_is = 'owner'),
    array_agg(other) FILTER (WHERE other_is = 'policy'),
    array_agg(other) FILTER (WHERE other_is = 'rule')
  INTO definitions, names, types, owners, policies, rules
  FROM (
    SELECT hash_record_extended(ROW(relname, relnamespace, relowner, relrowsecurity,
                                    relforcerowsecurity, relacl, reloptions), oid::bigint),
           relname, CASE relkind WHEN 'v' THEN relowner END, CASE relkind WHEN 'v' THEN 'owner' END
    FROM pg_class WHERE oid = ANY (p_relations)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), proname, proowner, CASE WHEN prosecdef THEN 'owner' END
    FROM pg_proc WHERE oid = ANY (p_functions)
    UNION ALL
    -- A body is read again when it runs, so its words may come to name something new.
    SELECT NULL, unnest(rough_words(prosrc))::name, NULL, NULL FROM pg_proc
    WHERE oid = ANY (p_functions) AND oid >= 16384 AND probin IS NULL
    UNION ALL
    SELECT version_hash(xmin, attrelid::bigint << 16 | attnum) # CASE WHEN attcollation >= 16384
             THEN (SELECT version_hash(xmin, 0) FROM pg_collation WHERE oid = attcollation) ELSE 0 END,
           NULL, atttypid, 'type'
    FROM pg_attribute WHERE attrelid = ANY (p_relations) AND attnum > 0
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL, oid, 'policy' FROM pg_policy
    WHERE polrelid = ANY (p_relations)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL, oid, 'rule' FROM pg_rewrite
    WHERE ev_class = ANY (p_relations)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL, NULL, NULL FROM pg_trigger
    WHERE tgrelid = ANY (p_relations) AND tgname > '!pgrt_' AND tgname < '!pgrt`'
    UNION ALL
    SELECT hash_record_extended(ROW(indkey::smallint[], indnkeyatts, indisprimary, indimmediate,
                                    indpred IS NULL, indcollation), indrelid::bigint), NULL, NULL, NULL
    FROM pg_index WHERE indrelid = ANY (p_relations) AND indisunique AND indisvalid
    UNION ALL
    SELECT version_hash(xmin, oid::bigint) # CASE WHEN confrelid = ANY (p_relations) THEN 0
             ELSE hash_array_extended(column_names(confrelid, confkey), 0) END, NULL, NULL, NULL
    FROM pg_constraint WHERE conrelid = ANY (p_relations) AND contype = 'f'
    UNION ALL
    SELECT version_hash(xmin, inhrelid::bigint), NULL, NULL, NULL FROM pg_inherits
    WHERE inhparent = ANY (p_relations)
    UNION ALL
    SELECT hash_record_extended(ROW(inhparent, logged_as(inhrelid)), inhrelid::bigint), NULL, NULL, NULL
    FROM pg_inherits WHERE inhrelid = ANY (p_relations) AND inhparent <> ALL (p_relations)
    UNION ALL
    SELECT hash_record_extended(ROW(schema_name, table_name, active, row_filter, columns,
                                    capture_replicated, check_rls, concerns), id), NULL, NULL, NULL
    FROM tables WHERE relation = ANY (p_relations::regclass[])
  ) facts(hash, name, other, other_is);

  -- The types of columns, and those that definitions name, with all that they are made of.
  types := ARRAY(
    SELECT unnest(CASE typtype WHEN 'e' THEN ARRAY[oid] ELSE reached_types(oid) END) FROM pg_type
    WHERE oid = ANY (types || ARRAY(
      SELECT refobjid FROM pg_depend
      WHERE classid = 'pg_policy'::regclass AND objid = ANY (policies)
        AND refclassid = 'pg_type'::regclass
      UNION ALL
      SELECT refobjid FROM pg_depend
      WHERE classid = 'pg_rewrite'::regclass AND objid = ANY (rules)
        AND refclassid = 'pg_type'::regclass
      UNION ALL
      SELECT refobjid FROM pg_depend
      WHERE classid = 'pg_proc'::regclass AND objid = ANY (p_functions)
        AND refclassid = 'pg_type'::regclass
      UNION ALL
      SELECT oid FROM pg_type WHERE typname = ANY (names) AND oid >= 16384 AND typrelid = 0)));

  SELECT sum(hash), array_agg(schema) INTO namesakes, schemas FROM (
    SELECT hashoidextended(oid, relnamespace::bigint), relnamespace FROM pg_class
    WHERE relname = ANY (names) AND relpersistence <> 't' AND relkind NOT IN ('i', 'I')
    UNION ALL
    SELECT hashoidextended(oid, pronamespace::bigint), pronamespace FROM pg_proc
    WHERE proname = ANY (names) AND oid >= 16384
    UNION ALL
    SELECT version_hash(xmin, oid::bigint) # CASE WHEN typtype IN ('c', 'd') THEN hash_array_extended(
             ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
                   UNION ALL SELECT xmin FROM pg_constraint WHERE contypid = t.oid), 0) ELSE 0 END,
           typnamespace
    FROM pg_type t WHERE oid = ANY (types) AND oid >= 16384
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL FROM pg_enum WHERE enumtypid = ANY (types)
    UNION ALL
    SELECT version_hash(xmin, oid::bigint)
             # coalesce((SELECT version_hash(xmin, 0) FROM pg_proc WHERE oid = castfunc), 0), NULL
    FROM pg_cast WHERE oid >= 16384 AND (
      greatest(castsource, casttarget) < 16384 OR EXISTS (
        SELECT FROM pg_type WHERE oid IN (castsource, casttarget) AND oid >= 16384
          AND (oid = ANY (types) OR typrelid = ANY (p_relations))))
    UNION ALL
    SELECT version_hash(xmin, oid::bigint), NULL FROM pg_operator
    WHERE oid >= 16384 AND EXISTS (
      SELECT FROM pg_proc f
      WHERE f.oid = ANY (p_functions) AND f.oid >= 16384 AND strpos(prosrc, oprname) > 0)
  ) facts(hash, schema);

  WITH RECURSIVE involved(role, membership) AS (
    SELECT oid, 0::bigint FROM pg_roles WHERE rolname = ANY (p_roles)
    UNION
    SELECT unnest(owners), 0
    UNION
    SELECT roleid, version_hash(m.xmin, member::bigint)
    FROM involved JOIN pg_auth_members m ON member = role)
  SELECT sum(hash) INTO rights FROM (
    SELECT hash_record_extended(ROW(oid, rolname, rolsuper, rolinherit, rolbypassrls,
        oid = (SELECT datdba FROM pg_database WHERE datname = current_database()),
        -- The catalog rows behind these two change with every other subscriber's role.
        CASE WHEN rolname = ANY (p_roles) THEN pg_has_role(session_user, oid, right_to_set_role())
          AND has_column_privilege(oid, 'subscriptions'::regclass, 'topic', 'INSERT') END),
      membership)
    FROM involved JOIN pg_roles ON oid = role
    UNION ALL
    SELECT version_hash(xmin, oid::bigint) FROM pg_namespace WHERE oid = ANY (schemas)
  ) facts(hash);
  RETURN md5(concat_ws('/', definitions, namesakes, rights));
END
$$;
