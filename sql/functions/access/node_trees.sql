-- Postgres stores an expression as a tree that names everything by OID, and prints it as
-- {KIND :field value :field {KIND ...} ...}. Reading one takes no lock on any table.

-- A tree's nodes, numbered so that those below a node have the ids from `id` + 1 to `last`. `place`
-- is the parent's field that holds the node, `fields` is its own text without its children, and
-- `level` counts the subqueries around it.
CREATE OR REPLACE FUNCTION postg_realtime.tree_nodes(p_tree text)
RETURNS TABLE (id integer, parent integer, last integer, place text, kind text, fields text,
               level integer)
LANGUAGE plpgsql IMMUTABLE ROWS 30 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parents integer[];
  lasts integer[];
  places text[];
  texts text[];
  levels integer[];
  newest integer := 0;
  open integer;
  piece text;
  rest text;
  parts text[];
BEGIN
  -- Within a name, braces and spaces are escaped.
  FOREACH piece IN ARRAY (string_to_array(regexp_replace(p_tree, '[\\].', '_', 'g'), '{'))[2:] LOOP
    newest := newest + 1;
    parts := string_to_array(piece, '}');
    parents[newest] := open;
    places[newest] := split_part(split_part(texts[open], ' :', -1), ' ', 1);
    levels[newest] := coalesce(levels[open] + starts_with(texts[open], 'QUERY ')::integer, 0);
    texts[newest] := parts[1];
    open := newest;
    FOREACH rest IN ARRAY parts[2:] LOOP
      lasts[open] := newest;
      open := parents[open];
      EXIT WHEN open IS NULL;
      texts[open] := texts[open] || rest;
    END LOOP;
  END LOOP;
  RETURN QUERY
  SELECT n.id::integer, n.parent, n.last, n.place, split_part(n.fields, ' ', 1), n.fields || ' ',
         n.level
  FROM unnest(parents, lasts, places, texts, levels)
    WITH ORDINALITY n(parent, last, place, fields, level, id);
END
$$;

-- The text of one of a node's `fields`, or NULL if it has none by that name.
CREATE OR REPLACE FUNCTION postg_realtime.node_field(p_fields text, p_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT nullif(pg_catalog.btrim(pg_catalog.split_part(
    pg_catalog.split_part(p_fields, ' :' || p_name || ' ', 2), ' :', 1)), '')
$$;

-- The OIDs in a field that is a list, such as "(o 23 25)".
CREATE OR REPLACE FUNCTION postg_realtime.node_oids(p_fields text, p_name text) RETURNS oid[]
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.string_to_array(
    pg_catalog.btrim(postg_realtime.node_field(p_fields, p_name), '(o )<>'), ' ')::pg_catalog.oid[]
$$;

-- The type of a node's value, or NULL if the node does not say.
CREATE OR REPLACE FUNCTION postg_realtime.node_type(p_fields text) RETURNS oid
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.substring(p_fields,
    ' :(?:var|const|param|case|coalesce|minmax|agg|win|refres|[a-z]*result|array_|row_|)type(?:[iI]d)? ([0-9]+) '
  )::pg_catalog.oid
$$;

-- The functions, also those behind operators and casts, and the relations that a tree uses.
CREATE OR REPLACE FUNCTION postg_realtime.tree_references(p_tree text)
RETURNS TABLE (catalog regclass, object oid) LANGUAGE plpgsql IMMUTABLE ROWS 2
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT DISTINCT CASE WHEN starts_with(field, 'relid ') THEN 'pg_class'::regclass
                       ELSE 'pg_proc'::regclass END, split_part(field, ' ', 2)::oid
  FROM unnest(string_to_array(p_tree, ' :')) field
  WHERE split_part(field, ' ', 1) IN ('relid', 'funcid', 'opfuncid', 'aggfnoid', 'winfnoid');
END
$$;

-- A tree without the positions in the statement that made it, which say nothing of its meaning.
CREATE OR REPLACE FUNCTION postg_realtime.tree_meaning(p_tree text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT pg_catalog.regexp_replace(
    p_tree, ' :(?:[a-z_]*location|stmt_len|list_start|list_end) -?[0-9]+', '', 'g')
$$;
