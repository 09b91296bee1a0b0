// The other half of backend.c: it allocates, compiles and records, and decides nothing.
import { bind_group_entry, staged_copy, wgsl_binding } from './abi.js';
import { array } from './codecs.js';
import type { Core, Imports } from './core.js';
import { requireArgument } from './error.js';
import { createBuffer, download, runInErrorScope, STORAGE_USAGE, Usage } from './gpu.js';
import type { Heap } from './heap.js';
import { Pipeline } from './pipeline.js';
import { BufferPool, describeCopy, type PendingWrites, Transfers } from './transfers.js';

export class Backend {
  /** Number i is at index i - 1, since 0 is NULL in C. */
  readonly pipelines: Pipeline[] = [];
  /** Of the library's own passes. The benchmark adds timestamps. */
  passDescriptor: GPUComputePassDescriptor = {};

  readonly #device: GPUDevice;
  readonly #core: Core;
  readonly #heap: Heap;
  readonly #buffers = new Set<GPUBuffer>();
  readonly #groups = new Map<number, GPUBindGroup>();
  #lastGroup = 0;
  /** The caller's pass, or the library's own. */
  #pass?: GPUComputePassEncoder;
  #encoder?: GPUCommandEncoder;

  readonly #bufferPool = new BufferPool();
  readonly #pendingWrites: PendingWrites = new WeakMap();
  #transfers?: Transfers;

  readonly #pendingReads: Promise<Uint8Array>[] = [];
  #completedReads: Uint8Array[] = [];

  /** Of the anymul_device. */
  address = 0;

  constructor(device: GPUDevice, core: Core) {
    this.#device = device;
    this.#core = core;
    this.#heap = core.heap;
    Object.assign(core.imports, this.#getResourceImports(), this.#getQueueImports());
  }

  /** Makes the next dispatches go to the caller's pass. */
  setPass(pass: GPUComputePassEncoder): void {
    requireArgument(pass?.dispatchWorkgroups, 'pass must be a GPUComputePassEncoder');
    this.#pass = pass;
  }

  /** Calls `submit` at once, waits for the GPU, and writes the results to their typed arrays. */
  async run(submit: (transfers: Transfers) => void): Promise<void> {
    const transfers = new Transfers(this.#device, this.#bufferPool, this.#pendingWrites);
    try {
      await runInErrorScope(this.#device, () => {
        this.#transfers = transfers;
        try {
          submit(transfers);
        } finally {
          this.#transfers = undefined;
        }
      });
      await transfers.writeBack();
    } catch (error) {
      transfers.finish(false);
      this.#core.c.anymul_js_free_retained_buffers(this.address);
      throw error;
    }
    transfers.finish(true);
  }

  /** Calls `plan` at once, and compiles the pipelines that it needs in the background. */
  async compile(plan: () => void): Promise<void> {
    await runInErrorScope(this.#device, plan);
    await Promise.all(this.pipelines.map((pipeline) => pipeline.warm()));
  }

  /**
   * The self-test expects a read to block, which JavaScript cannot do. So a read yields zeros at
   * first, and after this call the same read yields the GPU's data. False if nothing was read.
   */
  async waitForReads(): Promise<boolean> {
    this.#completedReads = await Promise.all(this.#pendingReads.splice(0));
    return this.#completedReads.length > 0;
  }

  /** Submits the library's own pass. False if none was open. */
  submit(): boolean {
    const encoder = this.#encoder;
    if (encoder) {
      this.#encoder = undefined;
      this.#pass?.end();
      this.#device.queue.submit([encoder.finish()]);
    }
    return Boolean(encoder);
  }

  destroy(): void {
    for (const resource of [...this.#buffers, this.#bufferPool]) {
      resource.destroy();
    }
    this.#groups.clear();
  }

  #getPipeline(number: number): Pipeline {
    return this.pipelines[number - 1] as Pipeline;
  }

  #createGroup(pipeline: number, parameters: number, address: number, count: number): number {
    const heap = this.#heap;
    const entries = array(bind_group_entry, count)
      .read(heap, address)
      .map(({ number, range: { handle, offsetBytes, sizeBytes } }) => ({
        binding: number,
        resource: { buffer: heap.getGpuBuffer(handle), offset: offsetBytes, size: sizeBytes },
      }));
    const { buffer, offset, size } = (entries[0] as (typeof entries)[0]).resource;
    this.#device.queue.writeBuffer(buffer, offset, heap.bytes, parameters, size);
    const { layout } = this.#getPipeline(pipeline);
    this.#lastGroup = (this.#lastGroup % (2 ** 31 - 1)) + 1;
    this.#groups.set(this.#lastGroup, this.#device.createBindGroup({ layout, entries }));
    return this.#lastGroup;
  }

  #getResourceImports(): Imports {
    const heap = this.#heap;
    return {
      createBuffer: (sizeBytes, isUniform) => {
        const usage = isUniform ? Usage.UNIFORM | Usage.COPY_DST : STORAGE_USAGE;
        const buffer = createBuffer(this.#device, sizeBytes, usage);
        this.#buffers.add(buffer);
        return heap.getHandle(buffer);
      },
      releaseBuffer: (handle, shouldDestroy) => {
        const buffer = heap.getGpuBuffer(handle);
        this.#buffers.delete(buffer);
        if (shouldDestroy) {
          buffer.destroy();
        }
      },
      compile: (source, storage, storageCount, parametersBinding) => {
        const bindings = array(wgsl_binding, storageCount).read(heap, storage);
        const code = heap.readString(source);
        return this.pipelines.push(new Pipeline(this.#device, code, bindings, parametersBinding));
      },
      createGroup: this.#createGroup.bind(this),
      releaseGroup: (group) => this.#groups.delete(group),
      dispatch: (pipeline, group, x, y, z) => {
        const pass = this.#pass as GPUComputePassEncoder;
        pass.setPipeline(this.#getPipeline(pipeline).getCompiled());
        pass.setBindGroup(0, this.#groups.get(group) as GPUBindGroup);
        pass.dispatchWorkgroups(x, y, z);
      },
    };
  }

  #getQueueImports(): Imports {
    const heap = this.#heap;
    return {
      write: (handle, offset, data, size) => {
        this.submit();
        this.#device.queue.writeBuffer(heap.getGpuBuffer(handle), offset, heap.bytes, data, size);
      },
      beginPass: () => {
        this.submit();
        this.#encoder = this.#device.createCommandEncoder({ label: 'anymul' });
        this.#pass = this.#encoder.beginComputePass(this.passDescriptor);
      },
      read: (handle, offset, data, size) => {
        this.submit();
        const completed = this.#completedReads.shift();
        const bytes = new Uint8Array(size);
        heap.bytes.set(completed ?? bytes, data);
        if (!completed) {
          this.#pendingReads.push(download(this.#device, heap.getGpuBuffer(handle), bytes, offset));
        }
      },
      copyExternal: (address) => {
        this.submit();
        const copy = staged_copy.read(heap, address);
        this.#transfers?.[copy.isUpload ? 'upload' : 'download'](describeCopy(copy));
      },
      submit: () => this.submit(),
    };
  }
}
