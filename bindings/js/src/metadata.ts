// Decodes GGUF metadata one key at a time, since a vocabulary has some 10⁵ strings.
import { anymul_gguf_value } from './abi.js';
import type { Core } from './core.js';

/** An integer is a bigint only if a number cannot hold it exactly. Invalid UTF-8 becomes U+FFFD. */
export type MetadataValue = number | bigint | boolean | string | MetadataValue[];

function decodeValue(core: Core, model: number, address: number): MetadataValue {
  const { type, count, number, string, boolean, signedInteger } = anymul_gguf_value.read(
    core.heap,
    address,
  );
  switch (type) {
    case 'bool':
      return boolean;
    case 'string':
      return core.heap.readString(string, count);
    case 'int64':
      return Number.isSafeInteger(number) ? number : signedInteger;
    case 'uint64':
      return Number.isSafeInteger(number)
        ? number
        : core.heap.view.getBigUint64(
            address + anymul_gguf_value.fields.unsignedInteger.offset,
            true,
          );
    case 'array': {
      const element = core.allocateTemporary(anymul_gguf_value.bytes);
      return Array.from({ length: count }, (_, index) => {
        core.call((error) => core.c.anymul_gguf_get_element(model, address, index, element, error));
        return decodeValue(core, model, element);
      });
    }
    default:
      return number;
  }
}

function readField(
  core: Core,
  model: number,
  index: number,
  field: 'key' | 'value',
): MetadataValue {
  return core.runInScope(() => {
    const key = core.allocateTemporary(anymul_gguf_value.bytes);
    const value = core.allocateTemporary(anymul_gguf_value.bytes);
    core.call((error) => core.c.anymul_gguf_get_key_value(model, index, key, value, error));
    return decodeValue(core, model, field === 'key' ? key : value);
  });
}

/** @internal */
export function listKeys(core: Core, model: number): string[] {
  const length = core.c.anymul_gguf_count_keys(model);
  return Array.from({ length }, (_, index) => readField(core, model, index, 'key') as string);
}

/** @internal */
export function readMetadata(core: Core, model: number, index: number): MetadataValue {
  return readField(core, model, index, 'value');
}
