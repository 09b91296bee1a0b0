import { requireArgument } from './error.js';
import { Usage } from './gpu.js';

/** A GPUBuffer, or a typed array on the host. */
export type AnyBuffer = GPUBuffer | ArrayBufferView;

type Resource = GPUBuffer | ArrayBufferLike;

/** An anymul_buffer. */
interface BufferFields {
  host: number;
  handle: number;
  sizeBytes: number;
}

/** A typed array's byteOffset may exceed a pointer. The quotient goes in the handle's high word. */
const OFFSET_MODULUS = 2 ** 31;
const HIGH_WORD = 2 ** 32;

/** A WebAssembly module's memory, and the handles by which the module identifies buffers. */
export class Heap {
  view!: DataView;
  bytes!: Uint8Array;

  readonly #memory: WebAssembly.Memory;
  readonly #handles = new WeakMap<Resource, number>();
  readonly #resources = new Map<number, WeakRef<Resource>>();
  readonly #registry = new FinalizationRegistry((handle: number) => this.#resources.delete(handle));
  #lastHandle = 0;

  constructor(
    memory: WebAssembly.Memory,
    readonly writeTemporaryBuffer: (address: number, id: number) => unknown,
  ) {
    this.#memory = memory;
    this.updateViews();
  }

  /** Growing detaches all views of the memory, so keep none across a call. */
  updateViews(): void {
    this.view = new DataView(this.#memory.buffer);
    this.bytes = new Uint8Array(this.#memory.buffer);
  }

  getRange(address: number, sizeBytes: number): Uint8Array {
    return this.bytes.subarray(address, address + sizeBytes);
  }

  readString(address: number, sizeBytes = this.bytes.indexOf(0, address) - address): string {
    return new TextDecoder('utf-8', { ignoreBOM: true }).decode(this.getRange(address, sizeBytes));
  }

  /** Handles are never reused, and do not keep their buffers alive. */
  getHandle(resource: Resource): number {
    let handle = this.#handles.get(resource);
    if (!handle) {
      handle = ++this.#lastHandle;
      this.#handles.set(resource, handle);
      this.#resources.set(handle, new WeakRef(resource));
      this.#registry.register(resource, handle);
    }
    return handle;
  }

  getGpuBuffer(handle: number): GPUBuffer {
    return this.#resources.get(handle)?.deref() as GPUBuffer;
  }

  /**
   * A typed array is the handle of its ArrayBuffer and an address in that, counted from 1, so C
   * detects overlapping views. C never dereferences the address.
   */
  encodeBuffer(buffer: AnyBuffer, name: string): BufferFields {
    if (ArrayBuffer.isView(buffer)) {
      const quotient = Math.floor(buffer.byteOffset / OFFSET_MODULUS);
      return {
        host: 1 + (buffer.byteOffset % OFFSET_MODULUS),
        handle: this.getHandle(buffer.buffer) + quotient * HIGH_WORD,
        sizeBytes: buffer.byteLength,
      };
    }
    requireArgument(
      buffer?.usage & Usage.STORAGE,
      `${name} must be a GPUBuffer with STORAGE usage, or a typed array`,
    );
    return { host: 0, handle: this.getHandle(buffer), sizeBytes: buffer.size };
  }

  decodeBuffer({ host, handle, sizeBytes }: BufferFields): AnyBuffer {
    if (!host) {
      return this.getGpuBuffer(handle);
    }
    const memory = this.#resources.get(handle % HIGH_WORD)?.deref() as ArrayBufferLike;
    const byteOffset = Math.floor(handle / HIGH_WORD) * OFFSET_MODULUS + host - 1;
    return new DataView(memory, byteOffset, sizeBytes);
  }
}
