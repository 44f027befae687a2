import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Device } from '../src/index.ts';
import { eventually, expect, ids, setUp, TABLE, takeItems } from './support.ts';

test('a standby takes over, and is told of a new spec', async (t) => {
  const { sql, options, device, stream } = await setUp(t);
  const spec = { table: TABLE, name: 'work', shared: true };
  const other = await Device.open({ ...options, device_id: 'other', lease_timeout_ms: 600_000 });
  const otherStream = other.openStream();
  t.after(() => Promise.allSettled([otherStream.close(), other.close()]));
  const holder = await otherStream.subscribe(spec);
  await eventually(() => holder.statistics().partitions.length === 1);
  const standby = await stream.subscribe(spec);
  await expect(stream, 'ready');
  assert.equal(standby.statistics().state, 'standby');

  await sql.query('INSERT INTO notes VALUES (1)');
  await other.close();
  assert.deepEqual(ids(await takeItems(stream, 1)), [1]);

  await device.createPermanent({ ...spec, partitions: 2, replace: true });
  assert.match((await expect(stream, 'error')).json, /was replaced/);
});
