-- Leases on the partitions of shared subscriptions. A replica's transaction calls `renew_leases`, and
-- then any of `store_partitions`, `claim_partitions`, `give_up_leases` and `describe_leases`.

-- By name, as that outlasts a replaced row.
CREATE OR REPLACE FUNCTION postg_realtime.lock_leases(p_name text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_advisory_xact_lock(x'70677277'::integer, hashtext(p_name))
$$;

-- Silence counts only while the server has been up.
CREATE OR REPLACE FUNCTION postg_realtime.leases_end_at(p_replica postg_realtime.replicas)
RETURNS timestamptz LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN p_replica.has_left THEN '-infinity'
    ELSE greatest(p_replica.renewed_at, pg_catalog.pg_postmaster_start_time())
      OPERATOR(pg_catalog.+) p_replica.term END
$$;

-- What all of a shared subscription's partitions have acknowledged. No row if it has none yet.
CREATE OR REPLACE FUNCTION postg_realtime.common_position(p_subscription text)
RETURNS TABLE (epoch bigint, seen pg_snapshot, "position" text)
LANGUAGE sql STABLE SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  WITH own AS (SELECT * FROM leases WHERE subscription_id = p_subscription)
  -- One that is still in an earlier epoch is owed a gap.
  SELECT (SELECT own.epoch FROM own, history ORDER BY own.epoch = history.epoch LIMIT 1),
    make_snapshot((SELECT pg_snapshot_xmax(seen) FROM own ORDER BY 1 LIMIT 1),
                  ARRAY(SELECT pg_snapshot_xip(seen) FROM own)),
    CASE WHEN count(position) = count(*) AND min(position) = max(position) THEN min(position) END
  FROM own HAVING count(*) > 0
$$;

-- Enrols a replica or reports that it is alive, and frees the partitions of those that are not. It
-- becomes the one that gathers if it wants to, and no other does.
-- Writes: replicas, leases.
CREATE OR REPLACE FUNCTION postg_realtime.renew_leases(
  p_replica text, p_device text, p_name text, p_subscription text, p_term_ms bigint, p_gathers boolean
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
  me replicas;
BEGIN
  PERFORM coalesce(current_epoch(), sync_epoch());
  PERFORM lock_leases(p_name);
  INSERT INTO replicas (id, subscription_id, device, term)
  SELECT p_replica, id, p_device, p_term_ms * interval '1 ms' FROM subscriptions WHERE id = p_subscription
  ON CONFLICT DO NOTHING;
  UPDATE replicas r
  SET renewed_at = clock_timestamp(), gathers = p_gathers AND outdated_at IS NULL AND NOT EXISTS (
    SELECT FROM replicas other
    WHERE other.subscription_id = r.subscription_id AND other.id <> r.id AND other.gathers
      AND leases_end_at(other) > clock_timestamp())
  WHERE id = p_replica AND NOT has_left RETURNING * INTO me;
  UPDATE leases SET holder = NULL
  WHERE subscription_id = me.subscription_id AND holder IS NOT NULL AND NOT EXISTS (
    SELECT FROM replicas r WHERE r.id = holder AND leases_end_at(r) > clock_timestamp());
END
$$;

-- Stores positions, but only of the partitions that the replica still holds by this claim, and only in
-- the present epoch. A replica whose spec was replaced gets no further than that moment, since it has
-- passed over what only the new spec asks for.
-- Writes: leases, subscriptions.
CREATE OR REPLACE FUNCTION postg_realtime.store_partitions(
  p_replica text, p_claim bigint, p_epoch bigint, p_partitions integer[], p_seens pg_snapshot[],
  p_positions text[]
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
  me replicas := (SELECT r FROM replicas r WHERE id = p_replica);
BEGIN
  UPDATE leases l
  SET epoch = p_epoch, position = CASE WHEN me.outdated_at IS NULL THEN moved.position END,
      seen = CASE WHEN snapshot_covers(moved.seen, me.outdated_at) THEN me.outdated_at ELSE moved.seen END
  FROM unnest(p_partitions, p_seens, p_positions) moved(partition, seen, position), history
  WHERE l.subscription_id = me.subscription_id AND l.partition = moved.partition
    AND holder = p_replica AND claim = p_claim AND history.epoch = p_epoch;
  IF FOUND AND me.outdated_at IS NULL THEN
    UPDATE subscriptions SET initial_done = true
    WHERE id = me.subscription_id AND initial AND NOT initial_done;
  END IF;
END
$$;

-- Gives a subscription as many partitions as its spec has, by its table's present key. If that changes
-- which rows are in which, each starts at what all had acknowledged. Requires that no other replica
-- holds one.
-- Writes: leases.
CREATE OR REPLACE FUNCTION postg_realtime.divide_subscription(p_row postg_realtime.subscriptions)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  wanted integer := coalesce(p_row.partitions, 1);
  present_key text[] := CASE WHEN wanted = 1 THEN '{}'
    ELSE key_columns((SELECT relation FROM tables WHERE id = p_row.table_id)) END;
  start record;
BEGIN
  IF (SELECT count(*) = wanted AND bool_and(key = present_key) FROM leases
      WHERE subscription_id = p_row.id) THEN
    RETURN;
  END IF;
  SELECT * INTO start FROM common_position(p_row.id);
  IF NOT FOUND THEN
    SELECT p_row.epoch, p_row.seen, p_row.position INTO start;
  END IF;
  DELETE FROM leases WHERE subscription_id = p_row.id;
  INSERT INTO leases (subscription_id, partition, key, epoch, seen, position)
  SELECT p_row.id, partition, present_key, start.epoch, start.seen, start.position
  FROM generate_series(0, wanted - 1) partition;
END
$$;

-- Makes a new claim to `p_share` partitions, or to as many as are to be had. It keeps those that the
-- replica holds before it takes free ones.
-- Writes: leases.
CREATE OR REPLACE FUNCTION postg_realtime.claim_partitions(p_replica text, p_claim bigint, p_share integer)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, postg_realtime, pg_temp SET lock_timeout = '500ms' AS $$
DECLARE
  subscription subscriptions := (
    SELECT s FROM subscriptions s JOIN replicas r ON r.subscription_id = s.id
    WHERE r.id = p_replica AND NOT has_left AND outdated_at IS NULL);
BEGIN
  IF subscription.id IS NULL THEN
    RETURN;
  ELSIF NOT EXISTS (SELECT FROM leases WHERE subscription_id = subscription.id AND holder <> p_replica) THEN
    PERFORM divide_subscription(subscription);
  ELSIF (SELECT count(*) FROM leases WHERE subscription_id = subscription.id)
      <> coalesce(subscription.partitions, 1) THEN
    p_share := 0;
  END IF;
  UPDATE leases l SET holder = CASE WHEN place <= p_share THEN p_replica END, claim = p_claim
  FROM (SELECT partition, row_number() OVER (ORDER BY holder NULLS LAST, partition) AS place
        FROM leases WHERE subscription_id = subscription.id AND coalesce(holder, p_replica) = p_replica) open
  WHERE l.subscription_id = subscription.id AND l.partition = open.partition;
END
$$;

-- Writes: replicas, leases.
CREATE OR REPLACE FUNCTION postg_realtime.give_up_leases(p_replica text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '500ms' AS $$
  WITH me AS (
    UPDATE replicas SET has_left = true, gathers = false WHERE id = p_replica RETURNING subscription_id)
  UPDATE leases l SET holder = NULL FROM me WHERE l.subscription_id = me.subscription_id AND holder = p_replica
$$;

-- All that a replica needs to know. See `LeaseView` in src/registry/lease_plan.h.
CREATE OR REPLACE FUNCTION postg_realtime.describe_leases(p_replica text, p_name text, p_subscription text,
                                                          p_claim bigint)
RETURNS jsonb LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
DECLARE
  present_epoch bigint := (SELECT epoch FROM history);
  subscription subscriptions := (SELECT s FROM subscriptions s WHERE id = p_subscription);
  wanted integer := coalesce(subscription.partitions, 1);
  moment timestamptz := clock_timestamp();
BEGIN
  IF subscription.id IS NULL THEN
    RETURN jsonb_build_object('epoch', present_epoch, 'fate', CASE WHEN coalesce(
      (SELECT outdated_at IS NOT NULL FROM replicas WHERE id = p_replica),
      EXISTS (SELECT FROM subscriptions WHERE worker_device_id = '' AND name = p_name AND NOT is_temporary)
    ) THEN 'replaced' ELSE 'deleted' END);
  END IF;
  RETURN (
    WITH own AS (SELECT * FROM leases WHERE subscription_id = p_subscription),
    alive AS (
      SELECT r.*, leases_end_at(r) AS ends_at, (SELECT count(*) FROM own WHERE holder = r.id) AS holds
      FROM replicas r WHERE subscription_id = p_subscription AND leases_end_at(r) > moment)
    SELECT jsonb_build_object(
      'epoch', present_epoch,
      'partitions', wanted,
      'awaits_initial', subscription.initial AND NOT subscription.initial_done,
      'key', (SELECT key FROM own LIMIT 1),
      'free', (SELECT CASE WHEN count(*) = wanted OR count(holder) = 0 THEN wanted - count(holder) ELSE 0 END
               FROM own),
      'next_expiry_ms', (SELECT ceil(extract(epoch FROM min(ends_at) - moment) * 1000)::bigint
                         FROM alive WHERE id <> p_replica),
      'replicas', ARRAY(
        SELECT jsonb_build_object('is_caller', id = p_replica, 'holds', holds, 'gathers', gathers)
        FROM alive WHERE outdated_at IS NULL ORDER BY joined_at, id),
      'held', ARRAY(
        SELECT jsonb_build_object('partition', partition, 'epoch', epoch, 'seen', seen::text, 'position', position)
        FROM own WHERE holder = p_replica AND claim = p_claim ORDER BY partition)));
END
$$;

-- Those of these subscriptions that have a partition which nobody holds.
CREATE OR REPLACE FUNCTION postg_realtime.with_free_partitions(p_subscriptions text[]) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  SELECT DISTINCT subscription_id FROM leases WHERE subscription_id = ANY (p_subscriptions) AND holder IS NULL
$$;

-- Prepares for a permanent subscription's row to be replaced by another, in the same transaction. Its
-- replicas keep their leases until they have stopped delivering by the old spec.
-- Writes: replicas, leases.
CREATE OR REPLACE FUNCTION postg_realtime.pass_on_leases(p_name text, p_old text, p_new text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, postg_realtime, pg_temp
SET lock_timeout = '2s' AS $$
BEGIN
  PERFORM lock_leases(p_name);
  PERFORM FROM subscriptions WHERE id = p_old FOR UPDATE;
  IF NOT FOUND THEN
    RAISE 'subscription % was replaced or deleted just now', quote_literal(p_name) USING ERRCODE = '40001';
  END IF;
  UPDATE replicas
  SET subscription_id = p_new, gathers = false, outdated_at = coalesce(outdated_at, take_snapshot())
  WHERE subscription_id = p_old;
  UPDATE leases SET subscription_id = p_new WHERE subscription_id = p_old;
END
$$;

-- Removes replicas that are long gone, and the leases of deleted subscriptions.
-- Writes: replicas, leases.
CREATE OR REPLACE FUNCTION postg_realtime.expire_replicas(p_config postg_realtime.config) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, postg_realtime, pg_temp AS $$
  DELETE FROM replicas WHERE id IN (
    SELECT id FROM replicas r
    WHERE greatest(renewed_at, leases_end_at(r)) < clock_timestamp() - p_config.device_timeout
    FOR UPDATE SKIP LOCKED);
  DELETE FROM leases WHERE (subscription_id, partition) IN (
    SELECT subscription_id, partition FROM leases
    WHERE NOT EXISTS (SELECT FROM subscriptions WHERE id = subscription_id) FOR UPDATE SKIP LOCKED)
$$;
