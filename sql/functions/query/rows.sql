-- Fetches from a cursor over one column until `p_max_rows`, or the row that reaches `p_max_bytes`.
-- FETCH alone cannot stop at a size. It has no rights of its own and keeps the caller's search_path.
CREATE OR REPLACE FUNCTION postg_realtime.fetch_rows(p_cursor refcursor, p_max_rows integer,
                                                     p_max_bytes bigint)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  image text;
BEGIN
  FOR n IN 1..p_max_rows LOOP
    FETCH p_cursor INTO image;
    EXIT WHEN NOT FOUND;
    RETURN NEXT image;
    p_max_bytes := p_max_bytes - pg_catalog.octet_length(image);
    EXIT WHEN p_max_bytes <= 0;
  END LOOP;
END
$$;
