import { anymul_type, anymul_type_info } from './abi.js';
import { checkArrayClass } from './arrays.js';
import { createCore } from './core.js';
import { requireArgument } from './error.js';
import { getBytes } from './gpu.js';
import type { Type } from './types.js';

/** Decodes whole blocks on the CPU, exactly as ggml does. */
export async function decode(type: Type, blocks: ArrayBufferView): Promise<Float32Array> {
  const core = await createCore();
  const number = anymul_type.getNumber(type, 'type');
  const { blockBytes, blockValues } = core.getReturnedStruct(anymul_type_info, (info) =>
    core.c.anymul_type_describe(info, number),
  );
  checkArrayClass('blocks', blocks, type);
  requireArgument(
    ArrayBuffer.isView(blocks) && blocks.byteLength % blockBytes === 0,
    `blocks (${blocks?.byteLength} bytes) must be a typed array of whole blocks of ${blockBytes} bytes for the type ${type}`,
  );
  const count = (blocks.byteLength / blockBytes) * blockValues;
  const sizeBytes = count * Float32Array.BYTES_PER_ELEMENT;
  const values = core.allocate(sizeBytes);
  core.call((error) =>
    core.c.anymul_decode(number, core.putBytes(getBytes(blocks)), count, values, error),
  );
  return new Float32Array(core.heap.getRange(values, sizeBytes).slice().buffer);
}
