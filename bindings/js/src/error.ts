/**
 * - `argument`: the call is wrong.
 * - `unsupported`: it is valid, but past a limit of the library or the device.
 * - `file`: a file is missing, unreadable or damaged.
 * - `noDevice`: there is no WebGPU adapter.
 * - `memory`: host or device memory ran out.
 * - `device`: WebGPU reported an error, or the device was lost.
 */
export type Status = 'argument' | 'unsupported' | 'file' | 'noDevice' | 'memory' | 'device';

/** What every call throws or rejects with. The message names the cause. */
export class AnymulError extends Error {
  override name = 'AnymulError';

  constructor(
    readonly status: Status,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function requireArgument(condition: unknown, message: string): asserts condition {
  if (!condition) {
    throw new AnymulError('argument', message);
  }
}

/** For `promise.catch()`: gives another API's failure a status and a context. */
export function rethrowAs(status: Status, context: string): (cause: Error) => never {
  return (cause) => {
    throw cause instanceof AnymulError
      ? cause
      : new AnymulError(status, `${context}: ${cause.message}`, { cause });
  };
}
