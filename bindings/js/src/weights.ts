// Packs tensors onto the device one upload chunk at a time, so that only a few megabytes are ever in memory.
import * as abi from './abi.js';
import { checkArrayClass } from './arrays.js';
import { checkKeys, pointer, type Read, type Written } from './codecs.js';
import type { Core } from './core.js';
import { requireArgument } from './error.js';
import { openSource } from './files.js';
import { runInErrorScope } from './gpu.js';
import type { Memory, Tensor, Type } from './types.js';

/** Hides the latency of a server or a disk. */
const MAX_CONCURRENT_READS = 4;

export interface WeightsOptions {
  /** A tensor G of the same type and shape: Y = activation(X · Gᵀ) ⊙ (X · Wᵀ), in one pass. */
  gate?: Tensor;
  /** Where to keep them: `weightsSize()` bytes with COPY_DST usage. By default anymul allocates. */
  memory?: Memory;
}

function formatShape({ type, m, k, batches = [] }: Tensor | Weights): string {
  return `${type} ${batches[1] || 1}×${batches[0] || 1}×${m}×${k}`;
}

function checkTensor(tensor: Tensor, name: string): void {
  requireArgument(
    tensor?.type && tensor.m >= 0 && tensor.k >= 0,
    `${name} must have a type, m and k`,
  );
  checkKeys(tensor, ['type', 'm', 'k', 'batches', 'data'], name);
  checkArrayClass(`${name}.data`, tensor.data, tensor.type);
}

/** @internal */
export function describeWeights(
  tensor: Tensor,
  options: WeightsOptions,
): Written<typeof abi.anymul_weights_desc> {
  checkKeys(options, ['gate', 'memory'], 'options');
  checkTensor(tensor, 'tensor');
  const { gate, memory } = options;
  if (gate) {
    checkTensor(gate, 'gate');
    const [gateShape, shape] = [formatShape(gate), formatShape(tensor)];
    requireArgument(
      gateShape === shape,
      `gate (${gateShape}) must have the type and shape of tensor (${shape})`,
    );
  }
  const { type, m, k, batches } = tensor;
  return { tensor: { type, m, k, batches }, gated: Boolean(gate), memory, deferUpload: true };
}

/** A tensor on a device, rearranged without loss into the order in which kernels read it. */
export class Weights {
  readonly type: Type;
  readonly m: number;
  readonly k: number;
  readonly batches: readonly [number, number];

  readonly #core: Core;
  #address: number;
  /** @internal Keeps the caller's buffer alive, which its handle does not. */
  readonly memory?: GPUBuffer;

  /** @internal Their contents are undefined until `upload()`. */
  constructor(core: Core, device: number, tensor: Tensor, options: WeightsOptions) {
    const desc = describeWeights(tensor, options);
    this.#core = core;
    this.#address = core.getResult(pointer, (created, error) =>
      core.c.anymul_weights_create(
        device,
        core.put(abi.anymul_weights_desc, desc, 'weights'),
        created,
        error,
      ),
    );
    this.type = tensor.type;
    this.m = tensor.m;
    this.k = tensor.k;
    this.batches = [tensor.batches?.[0] || 1, tensor.batches?.[1] || 1];
    this.memory = options.memory?.buffer;
  }

  /** @internal */
  static getAddress(weights: Weights, core: Core, owner?: string): number {
    const name = owner ? `${owner}.weights` : 'weights';
    requireArgument(weights instanceof Weights, `${name} must be a result of createWeights()`);
    requireArgument(weights.#core === core, `${name} were packed for another device`);
    requireArgument(weights.#address, `${name} have been destroyed`);
    return weights.#address;
  }

  /** Submit what was recorded with them first. Work that is already submitted still finishes. */
  destroy(): void {
    this.#core.c.anymul_weights_destroy(this.#address);
    this.#address = 0;
  }

  #listChunks(): Read<typeof abi.anymul_piece>[] {
    const core = this.#core;
    return Array.from({ length: core.c.anymul_weights_piece_count(this.#address) }, (_, index) =>
      core.getReturnedStruct(abi.anymul_piece, (chunk) =>
        core.c.anymul_weights_piece(chunk, this.#address, index),
      ),
    );
  }

  /** @internal */
  async upload(device: GPUDevice, tensors: Tensor[]): Promise<void> {
    const chunks = this.#listChunks();
    const requiredBytes = chunks.reduce((sum, chunk) => sum + chunk.sourceSizeBytes, 0);
    const sources = await Promise.all(tensors.map(({ data }) => openSource(data)));
    for (const { name, size } of sources) {
      requireArgument(
        size >= requiredBytes,
        `the size of ${name} (${size}) must be at least ${requiredBytes} bytes for ${formatShape(this)}`,
      );
    }
    // The readers share one iterator, and each waits for its copy, which bounds the queue's memory.
    const remaining = chunks.entries();
    const uploadChunks = async () => {
      for (const [index, chunk] of remaining) {
        const sourceChunks = await Promise.all(
          sources.map((source) => source.read(chunk.sourceOffsetBytes, chunk.sourceSizeBytes)),
        );
        await runInErrorScope(device, () =>
          this.#writeChunk(device.queue, index, chunk, sourceChunks),
        );
        await device.queue.onSubmittedWorkDone();
      }
    };
    await Promise.all(Array.from({ length: MAX_CONCURRENT_READS }, uploadChunks));
  }

  #writeChunk(
    queue: GPUQueue,
    index: number,
    { buffer, offsetBytes, sizeBytes }: Read<typeof abi.anymul_piece>,
    sourceChunks: Uint8Array[],
  ): void {
    const core = this.#core;
    core.runInScope(() => {
      const [source = 0, gate = 0] = sourceChunks.map((bytes) => core.putBytes(bytes));
      const packed = core.allocateTemporary(sizeBytes);
      core.call((error) =>
        core.c.anymul_weights_pack(this.#address, index, source, gate, packed, error),
      );
      queue.writeBuffer(buffer as GPUBuffer, offsetBytes, core.heap.bytes, packed, sizeBytes);
    });
  }
}
