// The C ABI's calling conventions: codes, error objects, out-parameters and owned text.

import koffi from 'koffi';

import { type ErrorCode, PgrtError } from './errors.ts';
import { native, type NativeFunction, type Out, type Pointer } from './native.ts';

type Fallible = NativeFunction<number>;

// Half of libuv's default pool, so that a silent database cannot hold up files and DNS.
const MAX_WORKERS = 2;
let busyWorkers = 0;
const waitingForWorker: (() => void)[] = [];

/** Copies a borrowed error. */
export function readError(error: Pointer | null): PgrtError {
  const c = native();
  const code = c.codeName(c.errorCode(error)) as ErrorCode;
  return new PgrtError(code, c.errorMessage(error), c.errorSqlstate(error) || undefined);
}

function check(code: number, [error]: Out<Pointer>): void {
  if (code === 0) return;
  const failure = readError(error);
  native().errorFree(error);
  throw failure;
}

function checkArguments(args: unknown[]): void {
  if (args.some((argument) => typeof argument === 'string' && argument.includes('\0'))) {
    throw new PgrtError('invalid_argument', 'text must not contain a NUL character');
  }
}

/** Calls a function that does not wait, and throws its error. */
export function call(fn: Fallible, ...args: unknown[]): void {
  checkArguments(args);
  const error: Out<Pointer> = [null];
  check(fn(...args, error), error);
}

/** Like `call`, and returns what the function stored. */
export function callFor(fn: Fallible, ...args: unknown[]): Pointer | null {
  const result: Out<Pointer> = [null];
  call(fn, ...args, result);
  return result[0];
}

/** Runs any function on a worker thread. */
export async function onWorker<T>(fn: NativeFunction<T>, ...args: unknown[]): Promise<T> {
  if (busyWorkers < MAX_WORKERS) busyWorkers++;
  else await new Promise<void>((resolve) => waitingForWorker.push(resolve));
  try {
    return await new Promise<T>((resolve, reject) => {
      fn.async(...args, (error: Error | null, result: T) => {
        if (error) reject(error);
        else resolve(result);
      });
    });
  } finally {
    const successor = waitingForWorker.shift();
    if (successor) successor();
    else busyWorkers--;
  }
}

/** `call` for a function that waits for the database. */
export async function callAsync(fn: Fallible, ...args: unknown[]): Promise<void> {
  checkArguments(args);
  const error: Out<Pointer> = [null];
  check(await onWorker(fn, ...args, error), error);
}

export async function callAsyncFor(fn: Fallible, ...args: unknown[]): Promise<Pointer | null> {
  const result: Out<Pointer> = [null];
  await callAsync(fn, ...args, result);
  return result[0];
}

/** Copies and releases text that a call stored. */
export function takeText(text: Pointer | null): string {
  try {
    return koffi.decode.string(text);
  } finally {
    native().stringFree(text);
  }
}
