// Copies between typed arrays and GPU buffers. src/runtime/staging.c decides what to copy. This file
// adds what only JavaScript needs: a download cannot block, so its results are pending for a while.
import type { staged_copy } from './abi.js';
import type { Read } from './codecs.js';
import { AnymulError, requireArgument } from './error.js';
import {
  copyBytes,
  createBuffer,
  mapForReading,
  READBACK_USAGE,
  roundUpToWords,
  STORAGE_USAGE,
  throwIfLost,
} from './gpu.js';

const MAX_POOLED_BUFFERS = 16;
const MAX_POOLED_BYTES = 256e6;

/** Bytes `start` to `end` of an ArrayBuffer. */
interface HostRange {
  start: number;
  end: number;
}

interface Segment extends HostRange {
  /** In the copy's range of the GPU buffer. */
  offset: number;
}

/** Its own range spans all of its segments. */
interface Copy extends HostRange {
  memory: ArrayBufferLike;
  segments: Segment[];
  buffer: GPUBuffer;
  offsetBytes: number;
  /** A multiple of 4. */
  sizeBytes: number;
}

/** A download that is submitted, and that its typed array does not hold yet. */
interface PendingWrite extends Copy {
  readback: GPUBuffer;
  /** Settles when its run does. */
  hasSucceeded: Promise<boolean>;
}

/** In submission order. */
export type PendingWrites = WeakMap<ArrayBufferLike, PendingWrite[]>;

function rangesOverlap(a: HostRange, b: HostRange): boolean {
  return Math.max(a.start, b.start) < Math.min(a.end, b.end);
}

/** @internal */
export function describeCopy(copy: Read<typeof staged_copy>): Copy {
  const { buffer: memory, byteOffset } = copy.host as ArrayBufferView;
  const start = byteOffset + copy.hostOffsetBytes;
  let segments = [{ start, end: start + copy.segmentBytes, offset: 0 }];
  for (const loop of copy.loops.slice(0, copy.loopCount)) {
    segments = segments.flatMap((base) =>
      Array.from({ length: loop.count }, (_, i) => ({
        start: base.start + i * loop.hostStrideBytes,
        end: base.end + i * loop.hostStrideBytes,
        offset: base.offset + i * loop.stagingStrideBytes,
      })),
    );
  }
  const { end } = segments.at(-1) as Segment;
  const [buffer, sizeBytes] = [copy.staging as GPUBuffer, roundUpToWords(copy.stagingBytes)];
  return { memory, start, end, segments, buffer, offsetBytes: 0, sizeBytes };
}

export function describeArrayCopy(
  array: ArrayBufferView,
  buffer: GPUBuffer,
  offsetBytes = 0,
): Copy {
  const range = { start: array.byteOffset, end: array.byteOffset + array.byteLength };
  const segments = [{ ...range, offset: 0 }];
  const sizeBytes = array.byteLength;
  return { ...range, memory: array.buffer, segments, buffer, offsetBytes, sizeBytes };
}

function gatherSegments({ memory, start, end, segments, sizeBytes }: Copy): Uint8Array {
  if (segments.length === 1 && end - start === sizeBytes) {
    return new Uint8Array(memory, start, sizeBytes);
  }
  const bytes = new Uint8Array(sizeBytes);
  for (const segment of segments) {
    bytes.set(new Uint8Array(memory, segment.start, segment.end - segment.start), segment.offset);
  }
  return bytes;
}

/** Buffers for downloads. Creating one costs several times what a copy does. */
export class BufferPool {
  /** The last was used most recently. */
  readonly #buffers: GPUBuffer[] = [];
  #maxCount = MAX_POOLED_BUFFERS;

  /** The smallest that is large enough. */
  acquire(device: GPUDevice, sizeBytes: number, usage: number): GPUBuffer {
    const [pooled] = this.#buffers
      .filter((buffer) => buffer.usage === usage && buffer.size >= sizeBytes)
      .sort((a, b) => a.size - b.size);
    if (pooled) {
      this.#buffers.splice(this.#buffers.indexOf(pooled), 1);
    }
    return pooled ?? createBuffer(device, sizeBytes, usage);
  }

  release(buffers: GPUBuffer[]): void {
    const pooled = this.#buffers;
    pooled.push(...buffers);
    const countBytes = () => pooled.reduce((sum, { size }) => sum + size, 0);
    while (pooled.length > this.#maxCount || countBytes() > MAX_POOLED_BYTES) {
      pooled.shift()?.destroy();
    }
  }

  /** Also destroys those that are released later. */
  destroy(): void {
    this.#maxCount = 0;
    this.release([]);
  }
}

/**
 * The transfers of one run. Runs take effect in call order without waiting for each other, since
 * pending results reach a later upload by a copy on the GPU.
 */
export class Transfers {
  readonly #device: GPUDevice;
  readonly #pool: BufferPool;
  readonly #pendingWrites: PendingWrites;
  readonly #writes: PendingWrite[] = [];
  readonly #dependencies = new Set<Promise<boolean>>();
  #settle!: (hasSucceeded: boolean) => void;
  readonly #hasSucceeded = new Promise<boolean>((resolve) => {
    this.#settle = resolve;
  });

  constructor(device: GPUDevice, pool: BufferPool, pendingWrites: PendingWrites) {
    this.#device = device;
    this.#pool = pool;
    this.#pendingWrites = pendingWrites;
  }

  upload(copy: Copy): void {
    this.#device.queue.writeBuffer(copy.buffer, copy.offsetBytes, gatherSegments(copy));
    for (const write of this.#addDependencies(copy)) {
      this.#forwardResults(write, copy);
    }
  }

  /** Takes a snapshot for forwarding too, since a mappable buffer cannot be a copy's source. */
  download(copy: Copy): void {
    this.#addDependencies(copy);
    const encoder = this.#device.createCommandEncoder();
    const [buffer, readback] = [STORAGE_USAGE, READBACK_USAGE].map((usage) => {
      const destination = this.#pool.acquire(this.#device, copy.sizeBytes, usage);
      encoder.copyBufferToBuffer(copy.buffer, copy.offsetBytes, destination, 0, copy.sizeBytes);
      return destination;
    }) as [GPUBuffer, GPUBuffer];
    this.#device.queue.submit([encoder.finish()]);
    const write = { ...copy, buffer, offsetBytes: 0, readback, hasSucceeded: this.#hasSucceeded };
    const pending = this.#pendingWrites.get(copy.memory) ?? [];
    pending.push(write);
    this.#pendingWrites.set(copy.memory, pending);
    this.#writes.push(write);
  }

  /** Waits for the GPU and for the earlier runs on the same memory, and then updates the arrays. */
  async writeBack(): Promise<void> {
    const [results, outcomes] = await Promise.all([
      Promise.all(this.#writes.map((write) => mapForReading(write.readback, write.sizeBytes))),
      Promise.all(this.#dependencies),
      this.#device.queue.onSubmittedWorkDone(),
    ]);
    throwIfLost(this.#device);
    if (outcomes.includes(false)) {
      throw new AnymulError('device', 'an earlier run() whose output overlaps an array has failed');
    }
    for (const [i, { memory, start, end, segments, readback }] of this.#writes.entries()) {
      requireArgument(
        end <= memory.byteLength,
        "an output's ArrayBuffer was detached or shrunk before run() finished",
      );
      const [source, destination] = [
        results[i] as Uint8Array,
        new Uint8Array(memory, start, end - start),
      ];
      for (const segment of segments) {
        const bytes = source.subarray(segment.offset, segment.offset + segment.end - segment.start);
        destination.set(bytes, segment.start - start);
      }
      readback.unmap();
    }
  }

  finish(hasSucceeded: boolean): void {
    for (const write of this.#writes) {
      const pending = this.#pendingWrites.get(write.memory) as PendingWrite[];
      pending.splice(pending.indexOf(write), 1);
      if (hasSucceeded) {
        this.#pool.release([write.buffer, write.readback]);
      } else {
        write.buffer.destroy(); // either may be invalid
        write.readback.destroy();
      }
    }
    this.#settle(hasSucceeded);
  }

  /**
   * Makes this run wait for the pending writes that overlap `copy`, and returns them. It omits those
   * that a later one overwrites, so that a chain of accumulations takes linear work.
   */
  #addDependencies(copy: Copy): PendingWrite[] {
    const pending = this.#pendingWrites.get(copy.memory) ?? [];
    const lastCovering = pending.findLastIndex(({ segments }) =>
      segments.some(({ start, end }) => start <= copy.start && copy.end <= end),
    );
    const writes = pending
      .slice(Math.max(lastCovering, 0))
      .filter((each) => rangesOverlap(each, copy));
    for (const { hasSucceeded } of writes) {
      if (hasSucceeded !== this.#hasSucceeded) {
        this.#dependencies.add(hasSucceeded);
      }
    }
    return writes;
  }

  #forwardResults(write: PendingWrite, copy: Copy): void {
    const encoder = this.#device.createCommandEncoder();
    for (const source of write.segments.filter((each) => rangesOverlap(each, copy))) {
      for (const destination of copy.segments.filter((each) => rangesOverlap(each, source))) {
        const start = Math.max(source.start, destination.start);
        const offset = copy.offsetBytes + destination.offset + start - destination.start;
        copyBytes(
          this.#device,
          encoder,
          { buffer: write.buffer, offset: source.offset + start - source.start },
          { buffer: copy.buffer, offset },
          Math.min(source.end, destination.end) - start,
        );
      }
    }
    this.#device.queue.submit([encoder.finish()]);
  }
}
