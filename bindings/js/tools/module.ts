// An Anymul on the tools' module, which adds the conformance runner and the benchmark's timer to the
// library. Those block on the GPU, so Asyncify suspends the module while JavaScript waits.
import { anymul_error, anymul_type, anymul_type_info } from '../src/abi.js';
import { type Codec, f64, type Written } from '../src/codecs.js';
import { Core, compileModule } from '../src/core.js';
import { createBuffer, download, runInErrorScope, Usage } from '../src/gpu.js';
import { type AdoptOptions, Anymul, type Type } from '../src/index.js';
import * as abi from './abi.js';

type ToolsCore = Core<
  abi.FunctionName | `asyncify_${'get_state' | `${'start' | 'stop'}_${'unwind' | 'rewind'}`}`
>;

const ASYNCIFY_REWINDING = 2;
const ASYNCIFY_STACK_BYTES = 256 * 1024;

export interface ForcedKernel {
  /** By default the planner selects one. */
  name?: string;
  splits?: number;
  isSorted?: boolean;
}

export class Tools {
  /** The start and end of Asyncify's stack, and then that stack. */
  readonly #asyncifyData: number;
  #pending?: Promise<void>;

  private constructor(
    readonly anymul: Anymul,
    readonly core: ToolsCore,
  ) {
    const { heap, imports } = core;
    this.#asyncifyData = core.allocate(ASYNCIFY_STACK_BYTES);
    heap.view.setUint32(this.#asyncifyData, this.#asyncifyData + 8, true);
    heap.view.setUint32(this.#asyncifyData + 4, this.#asyncifyData + ASYNCIFY_STACK_BYTES, true);
    imports.clock_time_get = (_clock, _precision, result) => {
      heap.view.setBigUint64(result, BigInt(Math.round(performance.now() * 1e6)), true);
    };
    this.#addBlockingImport('waitForRead', async (handle, offset, data, size) => {
      anymul.backend.submit();
      const bytes = new Uint8Array(size);
      await download(anymul.device, heap.getGpuBuffer(handle), bytes, offset);
      heap.bytes.set(bytes, data);
    });
  }

  static async adopt(device: GPUDevice, options: AdoptOptions = {}): Promise<Tools> {
    const module = await compileModule(new URL('./tools.wasm', import.meta.url));
    const core: ToolsCore = await Core.instantiate(module);
    return new Tools(await Anymul.create(device, core, options), core);
  }

  /** Of the anymul_device. */
  get address(): number {
    return this.anymul.backend.address;
  }

  /** The device needs the feature `timestamp-query`. */
  enableTimestamps(): void {
    const { device, backend } = this.anymul;
    const querySet = device.createQuerySet({ type: 'timestamp', count: 2 });
    const resolved = createBuffer(device, 16, Usage.QUERY_RESOLVE | Usage.COPY_SRC);
    backend.passDescriptor = {
      timestampWrites: { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 },
    };
    this.#addBlockingImport('waitForTimestamps', async (seconds) => {
      const hasPass = backend.submit();
      const encoder = device.createCommandEncoder();
      encoder.resolveQuerySet(querySet, 0, 2, resolved, 0);
      device.queue.submit([encoder.finish()]);
      const [start = 0n, end = 0n] = await download(device, resolved, new BigInt64Array(2));
      f64.write(this.core.heap, seconds, hasPass ? Number(end - start) / 1e9 : 0, 'seconds');
    });
  }

  /**
   * Like Core.getResult(), for a function that may block. `body` is called again to resume it. After
   * an error of WebGPU the function still runs to its end, so that it frees its resources.
   */
  async getResult<Out>(
    codec: Codec<Out, never>,
    body: (result: number, error: number) => number,
  ): Promise<Out> {
    const { core, address } = this;
    const [result, error] = [core.allocate(codec.bytes), core.allocate(anymul_error.bytes)];
    const failures: unknown[] = [];
    const addFailure = (failure: unknown) => failures.push(failure);
    let status = 0;
    core.c.anymul_tools_set_blocking(address, 1);
    for (;;) {
      const errorScope = runInErrorScope(this.anymul.device, () => {
        status = body(result, error);
      }).catch(addFailure);
      const pending = this.#pending?.catch(addFailure);
      this.#pending = undefined;
      await Promise.all([errorScope, pending]);
      if (!pending) {
        break;
      }
      core.c.asyncify_stop_unwind();
      core.c.asyncify_start_rewind(this.#asyncifyData);
    }
    core.c.anymul_tools_set_blocking(address, 0);
    try {
      if (failures.length > 0) {
        throw failures[0];
      }
      core.checkStatus(status, error);
      return codec.read(core.heap, result);
    } finally {
      core.c.free(result);
      core.c.free(error);
    }
  }

  forceKernel({ name, splits = 0, isSorted = false }: ForcedKernel): void {
    const { core, address } = this;
    core.call((error) => {
      const text = name === undefined ? 0 : core.putString(name);
      return core.c.anymul_tools_force_kernel(address, text, splits, Number(isSorted), error);
    });
  }

  /** Makes the planner assume another GPU. */
  emulateDevice(profile: Written<typeof abi.device_profile>): void {
    const { core, address } = this;
    core.runInScope(() =>
      core.c.anymul_tools_emulate_device(address, core.put(abi.device_profile, profile)),
    );
  }

  /** The names of those that the planner may select. */
  listKernels(): string[] {
    const { core, address } = this;
    const length = core.c.anymul_tools_count_kernels(address);
    return Array.from({ length }, (_, index) =>
      core.getReturnedStruct(abi.anymul_plan_info.fields.kernel.codec, (name) =>
        core.c.anymul_tools_get_kernel_name(address, index, name),
      ),
    );
  }

  /** Random blocks whose values have a magnitude near 1. */
  sampleBlocks(type: Type, valueCount: number): Uint8Array {
    const { core } = this;
    const number = anymul_type.getNumber(type, 'type');
    const { blockBytes, blockValues } = core.getReturnedStruct(anymul_type_info, (info) =>
      core.c.anymul_type_describe(info, number),
    );
    const blockCount = Math.floor(valueCount / blockValues);
    return core.runInScope(() => {
      const blocks = core.allocateTemporary(blockCount * blockBytes);
      core.c.anymul_tools_sample_blocks(number, blocks, blockCount * blockValues);
      return core.heap.getRange(blocks, blockCount * blockBytes).slice();
    });
  }

  #addBlockingImport(name: string, wait: (...args: number[]) => Promise<void>): void {
    const { c, imports } = this.core;
    imports[name] = (...args) => {
      if (c.asyncify_get_state() === ASYNCIFY_REWINDING) {
        c.asyncify_stop_rewind();
      } else {
        this.#pending = wait(...args);
        c.asyncify_start_unwind(this.#asyncifyData);
      }
    };
  }
}
