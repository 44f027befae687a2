-- A policy that looks the changed row up answers for the row as it is now, whichever version it is
-- asked about. So an image passes only if the role's own SELECT finds a row just like it.

-- SQL for whether a column of the row `pgrt_now` equals that of `p_image`. It compares their JSON,
-- since that is what is delivered, and not every type has an equality.
CREATE OR REPLACE FUNCTION postg_realtime.same_value_sql(p_column pg_attribute, p_image text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  as_json text := format('COALESCE(%s(%%s)::pg_catalog.text, ''null'') COLLATE pg_catalog."C"',
    CASE WHEN has_json_cast(p_column.atttypid) THEN 'postg_realtime.json_or_text'
         ELSE 'pg_catalog.to_json' END);
  present text := format(as_json, format('pgrt_now.%I', p_column.attname));
  imaged text := format(as_json, format('%s.%I', p_image, p_column.attname));
  types regtype[] := reached_types(p_column.atttypid);
BEGIN
  IF plain_reader_path() IS NOT NULL THEN
    RETURN format('(%s)::jsonb::text = (pgrt_image->%L)::text', present, p_column.attname);
  ELSIF has_json_cast(p_column.atttypid) OR NOT types && '{json,json[]}' THEN
    -- An array within jsonb[] reads back as another dimension, which is spaced differently.
    RETURN format(CASE WHEN types && '{jsonb,jsonb[]}' AND NOT types && '{json,json[]}'
                  THEN '(%s)::jsonb::text = (%s)::jsonb::text' ELSE '%s = %s' END, present, imaged);
  END IF;
  -- Reading json from an image changes its line breaks, outer spaces and escapes, so the present
  -- value goes the same way. One with \u0000 or half a surrogate pair cannot, and equals no image.
  RETURN format(
    $sql$CASE WHEN pg_catalog.regexp_replace(%1$s, %3$L, '', 'gi') !~* %4$L THEN %2$s = (SELECT %5$s FROM pg_catalog.json_to_record(('{"v":' || pg_catalog.translate(%1$s, E'\n\r', '  ') || '}')::json) pgrt_read(v %6$s)) END$sql$,
    present, imaged, '\\\\|\\ud[89ab]..\\ud[c-f]..', '\\u(0000|d[89a-f])',
    format(as_json, 'pgrt_read.v'), format_type(type_under_domains(p_column.atttypid), -1));
END
$$;

-- The condition that an image is the current version of a row in all that a role could be sent,
-- over the table's bare name, with the columns of the image that it reads.
CREATE OR REPLACE FUNCTION postg_realtime.current_row_check(
  p_table postg_realtime.tables, p_role oid, OUT sql text, OUT columns text[]
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  image text := (SELECT quote_ident(relname) FROM pg_class WHERE oid = p_table.relation);
BEGIN
  -- The key is compared by its index's own operator too, and OFFSET makes that a lookup per image.
  SELECT format('EXISTS (SELECT FROM %s pgrt_now WHERE %s%s)', p_table.relation,
      concat_ws(' AND ', 'true',
        string_agg(format('pgrt_now.%1$I::%2$s %3$s %4$s.%1$I::%2$s', attname,
                          format_type(postg_realtime.type_under_domains(atttypid), -1), equals, image),
                   ' AND ' ORDER BY attnum) FILTER (WHERE equals IS NOT NULL),
        string_agg(postg_realtime.same_value_sql(a, image), ' AND ' ORDER BY attnum)),
      CASE WHEN count(equals) > 0 THEN ' OFFSET 0' END),
    array_agg(attname::text) FILTER (
      WHERE equals IS NOT NULL OR postg_realtime.plain_reader_path() IS NULL)
  INTO sql, columns
  FROM pg_attribute a LEFT JOIN LATERAL (
    SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
    FROM pg_index, unnest(indkey::smallint[], indclass::oid[]) k(number, class)
    JOIN pg_opclass c ON c.oid = class
    JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype
      AND amoprighttype = opcintype AND amopstrategy = 3
    JOIN pg_operator o ON o.oid = amopopr
    WHERE indrelid = attrelid AND indisprimary AND number = attnum
      AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
      AND has_schema_privilege(p_role, oprnamespace, 'USAGE') LIMIT 1) key(equals) ON true
  WHERE attrelid = p_table.relation AND attnum > 0 AND NOT attisdropped
    AND (p_table.columns IS NULL OR attname = ANY (p_table.columns))
    AND has_column_privilege(p_role, attrelid, attnum, 'SELECT');
END
$$;
