// Typed arrays are read as bytes, so an array whose elements have another encoding is rejected.
import { requireArgument } from './error.js';
import type { Type } from './types.js';

/** Uint8Array and DataView are raw bytes, but expert ids in a Uint8Array are likelier values. */
const ELEMENT_ARRAY_CLASSES: Record<string, string[]> = {
  F32: ['Float32Array', 'Uint8Array', 'DataView'],
  F16: ['Float16Array', 'Uint16Array', 'Uint8Array', 'DataView'],
  BF16: ['Uint16Array', 'Uint8Array', 'DataView'],
  I32: ['Int32Array', 'Uint32Array', 'DataView'],
};
const BLOCK_ARRAY_CLASSES = ['Uint8Array', 'Int8Array', 'Uint16Array', 'Uint32Array', 'DataView'];

/** Unlike `instanceof`, this works for subclasses and for objects of another realm. */
export function getClassName(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

/** Anything but a typed array passes. */
export function checkArrayClass(name: string, data: unknown, type: Type | 'I32'): void {
  if (ArrayBuffer.isView(data)) {
    const expected = ELEMENT_ARRAY_CLASSES[type] ?? BLOCK_ARRAY_CLASSES;
    const actual = getClassName(data);
    requireArgument(
      expected.includes(actual),
      `${name} (${actual}) must be one of ${expected.join(', ')} for the type ${type}`,
    );
  }
}
