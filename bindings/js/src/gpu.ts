// Helpers for WebGPU. Its flags are repeated here, since Node has no globals for them.
import { AnymulError, rethrowAs } from './error.js';

export const Usage = {
  MAP_READ: 0x1,
  COPY_SRC: 0x4,
  COPY_DST: 0x8,
  UNIFORM: 0x40,
  STORAGE: 0x80,
  QUERY_RESOLVE: 0x200,
} as const;
export const STORAGE_USAGE = Usage.STORAGE | Usage.COPY_SRC | Usage.COPY_DST;
export const READBACK_USAGE = Usage.MAP_READ | Usage.COPY_DST;
export const COMPUTE_STAGE = 0x4;
const MAP_MODE_READ = 0x1;

const BYTE_TEXTURE = {
  label: 'anymul',
  size: [4096] as [number],
  format: 'r8uint',
  usage: 0x3, // COPY_SRC and COPY_DST
} as const;

const ERROR_FILTERS = ['internal', 'validation', 'out-of-memory'] as const;

export function getBytes(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

export function roundUpToWords(sizeBytes: number): number {
  return Math.ceil(sizeBytes / 4) * 4;
}

export function createBuffer(device: GPUDevice, sizeBytes: number, usage: number): GPUBuffer {
  return device.createBuffer({ label: 'anymul', size: roundUpToWords(sizeBytes), usage });
}

export function createStorageBuffer(device: GPUDevice, sizeBytes: number): GPUBuffer {
  return createBuffer(device, sizeBytes, STORAGE_USAGE);
}

/** Creates a storage buffer that holds the array. */
export function upload(device: GPUDevice, array: ArrayBufferView): GPUBuffer {
  const buffer = createStorageBuffer(device, array.byteLength);
  const bytes = new Uint8Array(buffer.size);
  bytes.set(getBytes(array));
  device.queue.writeBuffer(buffer, 0, bytes);
  return buffer;
}

interface BufferOffset {
  buffer: GPUBuffer;
  offset: number;
}

const byteTextures = new WeakMap<GPUDevice, GPUTexture>();

/** Copies between buffers are of whole words, so other ranges pass through a texture of bytes. */
export function copyBytes(
  device: GPUDevice,
  encoder: GPUCommandEncoder,
  source: BufferOffset,
  destination: BufferOffset,
  sizeBytes: number,
): void {
  const isAligned = source.offset % 4 === 0 && destination.offset % 4 === 0;
  const alignedBytes = isAligned ? sizeBytes - (sizeBytes % 4) : 0;
  if (alignedBytes > 0) {
    encoder.copyBufferToBuffer(
      source.buffer,
      source.offset,
      destination.buffer,
      destination.offset,
      alignedBytes,
    );
  }
  for (let copied = alignedBytes; copied < sizeBytes; copied += BYTE_TEXTURE.size[0]) {
    const texture = byteTextures.get(device) ?? device.createTexture(BYTE_TEXTURE);
    byteTextures.set(device, texture);
    const size = [Math.min(sizeBytes - copied, texture.width)];
    encoder.copyBufferToTexture({ ...source, offset: source.offset + copied }, { texture }, size);
    encoder.copyTextureToBuffer(
      { texture },
      { ...destination, offset: destination.offset + copied },
      size,
    );
  }
}

/** The bytes are valid until `readback` is unmapped. */
export async function mapForReading(readback: GPUBuffer, sizeBytes: number): Promise<Uint8Array> {
  await readback
    .mapAsync(MAP_MODE_READ, 0, sizeBytes)
    .catch(rethrowAs('device', 'cannot read from the GPU'));
  return new Uint8Array(readback.getMappedRange(0, sizeBytes));
}

/** Fills the array from a buffer. The copy is submitted before this returns. */
export async function download<Array extends ArrayBufferView>(
  device: GPUDevice,
  buffer: GPUBuffer,
  array: Array,
  offsetBytes = 0,
): Promise<Array> {
  const readback = createBuffer(device, array.byteLength, READBACK_USAGE);
  try {
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, offsetBytes, readback, 0, readback.size);
    device.queue.submit([encoder.finish()]);
    getBytes(array).set(
      (await mapForReading(readback, readback.size)).subarray(0, array.byteLength),
    );
    return array;
  } finally {
    readback.destroy();
  }
}

const losses = new WeakMap<GPUDevice, GPUDeviceLostInfo>();

/** A lost device raises no errors: its calls succeed and do nothing. */
export function watchDeviceLoss(device: GPUDevice): void {
  void device.lost.then((loss) => losses.set(device, loss));
}

export function throwIfLost(device: GPUDevice): void {
  const loss = losses.get(device);
  if (loss) {
    throw new AnymulError('device', `the device was lost: ${loss.message}`);
  }
}

/**
 * Calls `work` at once, and rejects if WebGPU reports an error in it. The scopes close
 * before anything is awaited, so they catch no error of the application's.
 */
export async function runInErrorScope<T>(device: GPUDevice, work: () => T): Promise<T> {
  for (const filter of ERROR_FILTERS) {
    device.pushErrorScope(filter);
  }
  let result: T;
  let caught: Promise<GPUError | null>[];
  try {
    result = work();
  } finally {
    caught = ERROR_FILTERS.map(() => device.popErrorScope());
  }
  const [memory, ...others] = await Promise.all(caught);
  throwIfLost(device);
  const error = memory ?? others.find(Boolean);
  if (error) {
    throw new AnymulError(memory ? 'memory' : 'device', error.message);
  }
  return result;
}
