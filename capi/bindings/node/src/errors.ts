/** Why a call or a subscription failed. Later releases may add codes. */
export type ErrorCode =
  | 'cancelled'
  | 'unknown'
  | 'invalid_argument'
  | 'deadline_exceeded'
  | 'not_found'
  | 'already_exists'
  | 'permission_denied'
  | 'resource_exhausted'
  | 'failed_precondition'
  | 'aborted'
  | 'internal'
  | 'unavailable';

export class PgrtError extends Error {
  override readonly name = 'PgrtError';
  readonly code: ErrorCode;
  /** Five characters, if Postgres reported the error. */
  readonly sqlstate: string | undefined;

  constructor(code: ErrorCode, message: string, sqlstate?: string) {
    super(message);
    this.code = code;
    this.sqlstate = sqlstate;
  }
}
