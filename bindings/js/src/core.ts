// Loads a WebAssembly module and calls into it. Each device and each model has an instance of its
// own, so whatever it allocated goes with it when it is collected.
import { anymul_error, type FunctionName } from './abi.js';
import type { Codec } from './codecs.js';
import { AnymulError, requireArgument, type Status } from './error.js';
import { readFile } from './files.js';
import { Heap } from './heap.js';

type Functions<Name extends string> = Record<Name, (...args: number[]) => number>;
type Runtime = Functions<
  'malloc' | 'free' | '_initialize' | 'emscripten_stack_get_current' | '_emscripten_stack_restore'
>;

/** The functions that backend.c imports. */
export type Imports = Record<string, (...args: number[]) => unknown>;

export class Core<Name extends string = FunctionName> {
  readonly c: Functions<Name | FunctionName> & Runtime;
  readonly heap: Heap;
  readonly imports: Imports = {};
  isDestroyed = false;

  readonly #temporaries: number[] = [];

  private constructor(instance: WebAssembly.Instance) {
    this.c = instance.exports as Core<Name>['c'];
    this.heap = new Heap(
      instance.exports.memory as WebAssembly.Memory,
      this.c.anymul_temporary_buffer,
    );
    this.c._initialize();
  }

  /** Assign to `imports` before any call that needs them. */
  static async instantiate<Name extends string>(module: WebAssembly.Module): Promise<Core<Name>> {
    const backend: Imports = {};
    for (const { name } of WebAssembly.Module.imports(module)) {
      backend[name] = (...args) => core.imports[name]?.(...args);
    }
    const env = { emscripten_notify_memory_growth: () => core.heap.updateViews() };
    const core = new Core<Name>(
      await WebAssembly.instantiate(module, { backend, env, wasi_snapshot_preview1: backend }),
    );
    return core;
  }

  /** Temporaries last until `body` returns. */
  runInScope<T>(body: () => T): T {
    requireArgument(!this.isDestroyed, 'this Anymul has been destroyed');
    const stack = this.c.emscripten_stack_get_current();
    const count = this.#temporaries.length;
    try {
      return body();
    } finally {
      this.c._emscripten_stack_restore(stack); // in case an import threw
      while (this.#temporaries.length > count) {
        this.c.free(this.#temporaries.pop() ?? 0);
      }
    }
  }

  /** Memory that stays until it is freed. */
  allocate(sizeBytes: number): number {
    const address = sizeBytes < 2 ** 31 ? this.c.malloc(sizeBytes) : 0;
    if (!address) {
      throw new AnymulError('memory', `cannot allocate ${sizeBytes} bytes in WebAssembly memory`);
    }
    return address;
  }

  /** A temporary with undefined contents. */
  allocateTemporary(sizeBytes: number): number {
    const address = this.allocate(sizeBytes);
    this.#temporaries.push(address);
    return address;
  }

  write<In>(address: number, codec: Codec<unknown, In>, value: In, name = 'a value'): number {
    this.heap.bytes.fill(0, address, address + codec.bytes);
    codec.write(this.heap, address, value, name);
    return address;
  }

  /** These three make a temporary of a value. */
  put<In>(codec: Codec<unknown, In>, value: In, name?: string): number {
    return this.write(this.allocateTemporary(codec.bytes), codec, value, name);
  }

  putBytes(bytes: Uint8Array): number {
    const address = this.allocateTemporary(bytes.length);
    this.heap.bytes.set(bytes, address);
    return address;
  }

  putString(text: string): number {
    return this.putBytes(new TextEncoder().encode(`${text}\0`));
  }

  /** Calls a function that takes an anymul_error and returns a status, and throws its failure. */
  call(body: (error: number) => number): void {
    this.runInScope(() => {
      const error = this.allocateTemporary(anymul_error.bytes);
      this.checkStatus(body(error), error);
    });
  }

  checkStatus(returned: number, error: number): void {
    if (returned !== 0) {
      const { status, message } = anymul_error.read(this.heap, error);
      throw new AnymulError(status as Status, message);
    }
  }

  /** Likewise, for one that also yields a result through a pointer. */
  getResult<Out>(codec: Codec<Out, never>, body: (result: number, error: number) => number): Out {
    return this.getReturnedStruct(codec, (result) => this.call((error) => body(result, error)));
  }

  /** Calls a function that returns a struct, whose address WebAssembly passes first. */
  getReturnedStruct<Out>(codec: Codec<Out, never>, body: (result: number) => unknown): Out {
    return this.runInScope(() => {
      const result = this.allocateTemporary(codec.bytes);
      body(result);
      return codec.read(this.heap, result);
    });
  }
}

export async function compileModule(url: URL): Promise<WebAssembly.Module> {
  return WebAssembly.compile(await readFile(url));
}

let library: WebAssembly.Module | undefined;

export async function createCore(): Promise<Core> {
  library ??= await compileModule(new URL('./anymul.wasm', import.meta.url));
  return Core.instantiate(library);
}
