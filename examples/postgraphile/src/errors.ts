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

// After the cause, these say what the operator should grant or create.
const HAVE_REMEDIES = new Set(['permission_denied', 'failed_precondition']);

/** An error that the server passes on instead of masking it. */
export function clientError(code: string, message: string, more: object = {}): SafeError {
  return new SafeError(message, { code: code.toUpperCase(), ...more });
}

export function forClient(error: unknown): Error {
  if (error instanceof SafeError) return error;
  if (error instanceof PgrtError && CLIENT_CODES.has(error.code)) {
    if (!HAVE_REMEDIES.has(error.code)) return clientError(error.code, error.message);
    console.warn(`PgRealtimePlugin: refused a subscription: ${JSON.stringify(error.message)}`);
    return clientError(error.code, error.message.replace(/(?:; |\. [A-Z]).*/s, ''));
  }
  console.error('PgRealtimePlugin: a subscription failed:', error);
  return clientError('unavailable', 'The subscription failed on the server. Subscribe again.');
}
