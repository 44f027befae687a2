import { call } from './calls.ts';
import { PgrtError } from './errors.ts';
import { native, type Out } from './native.ts';

/** Whether a position has all of a transaction. `txid` is what `pg_current_xact_id()` gave. */
export function positionIncludes(position: string, txid: string | bigint | number): boolean {
  // A fraction, or a larger number, would be cut short on its way to C.
  if (!/^\d{1,19}$/.test(String(txid))) {
    throw new PgrtError(
      'invalid_argument',
      'txid must be a whole number, as pg_current_xact_id() gives it',
    );
  }
  const includes: Out<number> = [null];
  call(native().positionIncludes, position, BigInt(txid), includes);
  return includes[0] === 1;
}
