import { PgrtError } from 'libpgrt';
import { SafeError } from 'postgraphile/grafast';

// These are about the client's own request. The others may name hosts, so they go to the log.
const CLIENT_CODES = new Set([
  'invalid_argument',
  'not_found',
  'permission_denied',
  'resource_exhausted',
  'failed_precondition',
]);

/** An error that the server passes on instead of masking it. */
export function clientError(code: string, message: string, more: object = {}): SafeError {
  return new SafeError(message, { code: code.toUpperCase(), ...more });
}

export function forClient(error: unknown): Error {
  if (error instanceof SafeError) return error;
  if (error instanceof PgrtError && CLIENT_CODES.has(error.code)) {
    return clientError(error.code, error.message);
  }
  console.error('PgRealtimePlugin: a subscription failed:', error);
  return clientError('unavailable', 'The subscription failed on the server. Subscribe again.');
}
