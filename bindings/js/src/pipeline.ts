import type { wgsl_binding } from './abi.js';
import type { Read } from './codecs.js';
import { rethrowAs } from './error.js';
import { COMPUTE_STAGE } from './gpu.js';

/** A shader and its bindings. It is compiled in the background by `warm()`, or else at first use. */
export class Pipeline {
  readonly #device: GPUDevice;
  readonly layout: GPUBindGroupLayout;
  readonly #descriptor: GPUComputePipelineDescriptor;
  #compiled?: GPUComputePipeline;
  #warming?: Promise<GPUComputePipeline>;
  #hasFailed = false;

  /** @internal */
  constructor(
    device: GPUDevice,
    code: string,
    storage: Read<typeof wgsl_binding>[],
    parametersBinding: number,
  ) {
    const createEntry = (binding: number, type: GPUBufferBindingType): GPUBindGroupLayoutEntry => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type },
    });
    const entries = storage.map(({ number, isWritable }) =>
      createEntry(number, isWritable ? 'storage' : 'read-only-storage'),
    );
    entries.push(createEntry(parametersBinding, 'uniform'));

    this.#device = device;

    this.layout = device.createBindGroupLayout({ entries });
    this.#descriptor = {
      label: 'anymul',
      layout: device.createPipelineLayout({ bindGroupLayouts: [this.layout] }),
      compute: { module: device.createShaderModule({ label: 'anymul', code }) },
    };
  }

  getCompiled(): GPUComputePipeline {
    this.#compiled ??= this.#device.createComputePipeline(this.#descriptor);
    return this.#compiled;
  }

  /** A failure rejects only the calls that are waiting, and no later call for other pipelines. */
  async warm(): Promise<void> {
    if (this.#compiled || this.#hasFailed) {
      return;
    }
    try {
      this.#warming ??= this.#device.createComputePipelineAsync(this.#descriptor);
      this.#compiled = await this.#warming;
    } catch (error) {
      this.#hasFailed = true;
      rethrowAs('device', 'cannot compile a pipeline')(error as Error);
    }
  }
}
