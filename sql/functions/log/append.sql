-- Appends a truncation or a gap. Row changes do not come through here: see `append_statement`.
-- Writes: the log.
CREATE OR REPLACE FUNCTION postg_realtime.append_event(p_table_id integer, p_op "char",
                                                       p_detail text DEFAULT NULL,
                                                       p_extra text DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  event_id bigint := nextval('event_ids');
BEGIN
  EXECUTE format('INSERT INTO events_%s VALUES ($1, $2, clock_timestamp(), $3, $4, NULL, $5, $6)',
                 slot_to_write())
  USING event_id, pg_current_xact_id(), p_table_id, p_op, p_detail, p_extra;
  RETURN event_id;
END
$$;
