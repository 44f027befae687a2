INSERT INTO postg_realtime.migrations (version, breaking) VALUES (5, false);

-- NULL, or {column: {"query": ..., "uses": [...]}, ...}. See `compile_concern`.
ALTER TABLE postg_realtime.tables ADD concerns jsonb;

-- A live query on a view has no `table_id`.
ALTER TABLE postg_realtime.subscriptions ALTER table_id DROP NOT NULL,
  ADD CONSTRAINT permanent_needs_table CHECK (is_temporary OR table_id IS NOT NULL) NOT VALID;

-- One way in which a function or a relation is reached. See `reached_objects`.
CREATE TYPE postg_realtime.reached AS (
  catalog regclass,
  object oid,
  -- The role that calls a function, and the role whose policies apply to a relation.
  runner oid,
  reader oid,
  -- The search_path where it is used.
  schemas oid[],
  -- What names it: the 'tree' at the start, or a 'function', 'view' or 'policy'.
  named_by text,
  -- Whether the way to it leads through a policy, and through a function.
  behind_policy boolean,
  behind_function boolean
);

-- `make_subscribable` gains an argument, and beside the old form every call would be ambiguous. A
-- user's view or function may be bound to the old form, which then stays under another name.
DO $$
BEGIN
  IF to_regproc('postg_realtime.make_subscribable') IS NOT NULL THEN
    DROP FUNCTION postg_realtime.make_subscribable;
  END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
  ALTER FUNCTION postg_realtime.make_subscribable RENAME TO make_subscribable_1_0;
END
$$;
