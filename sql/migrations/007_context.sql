INSERT INTO postg_realtime.migrations (version, breaking) VALUES (7, false);

-- NULL, or the names of the writer's settings that are captured. Their values go into the log's
-- `extra`, as {"context": {name: text or null, ...}}.
ALTER TABLE postg_realtime.tables ADD context text[];

ALTER TABLE postg_realtime.subscriptions ADD context boolean NOT NULL DEFAULT false;
CREATE OR REPLACE VIEW postg_realtime.all_subscriptions AS SELECT * FROM postg_realtime.subscriptions;

-- These gain an argument, and beside the old form every call would be ambiguous.
DO $$
BEGIN
  IF to_regproc('postg_realtime.append_event') IS NOT NULL THEN
    DROP FUNCTION postg_realtime.append_event;
  END IF;
  IF to_regproc('postg_realtime.make_subscribable') IS NOT NULL THEN
    DROP FUNCTION postg_realtime.make_subscribable;
  END IF;
END
$$;
