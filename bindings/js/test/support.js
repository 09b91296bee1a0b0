// Data for the tests, with expected values that are independent of the library.
import assert from 'node:assert/strict';
import { closeSync, ftruncateSync, mkdtempSync, openSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const PACKAGE = fileURLToPath(new URL('..', import.meta.url));

export function createTemporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'anymul-'));
  process.on('exit', () => rmSync(directory, { recursive: true }));
  return directory;
}

let state = 1;
function getRandomFraction() {
  state = (state * 48271) % 2147483647;
  return state / 2147483647;
}

export function getRandomInteger(limit) {
  return Math.floor(limit * getRandomFraction());
}

export function createRandomValues(count) {
  return Float32Array.from({ length: count }, () => 2 * getRandomFraction() - 1);
}

/** Q8_0 blocks are an f16 scale, here 2⁻⁷ or 2⁻⁸, and 32 signed bytes. */
export function createRandomQ8(m, k, { batches, isBigEndian = false } = {}) {
  const values = new Float32Array(m * k * (batches?.[0] ?? 1));
  const data = new Uint8Array((values.length / 32) * 34);
  const view = new DataView(data.buffer);
  for (let block = 0; block < values.length / 32; block++) {
    const exponent = -7 - (block % 2);
    view.setUint16(34 * block, (15 + exponent) << 10, !isBigEndian);
    for (let i = 0; i < 32; i++) {
      const code = Math.floor(255 * getRandomFraction()) - 127;
      view.setInt8(34 * block + 2 + i, code);
      values[32 * block + i] = code * 2 ** exponent;
    }
  }
  // Not enumerable, since createWeights() rejects a tensor with unknown keys.
  return Object.defineProperty({ type: 'Q8_0', m, k, batches, data }, 'values', { value: values });
}

/** X · Wᵀ in float64. */
export function computeProduct(x, w, k) {
  const m = w.length / k;
  return Float64Array.from({ length: (x.length / k) * m }, (_, index) => {
    const [token, row] = [Math.floor(index / m), index % m];
    return x
      .subarray(token * k, (token + 1) * k)
      .reduce((sum, v, i) => sum + v * w[row * k + i], 0);
  });
}

export function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  const error = Math.hypot(...Array.from(expected, (value, i) => value - actual[i]));
  assert.ok(error < 1e-3 * Math.hypot(...expected), `the error is ${error}`);
}

/** Mocks a method of a WebGPU object until the test ends, and still calls the original. */
export function mockMethod(t, object, method) {
  const value = t.mock.fn(object[method].bind(object));
  Object.defineProperty(object, method, { value, configurable: true });
  t.after(() => delete object[method]);
  return value.mock;
}

export function assertRejects(call, message, status = 'argument') {
  return assert.rejects(async () => call(), { name: 'AnymulError', status, message });
}

const TYPE_NUMBERS = { F32: 0, Q8_0: 8, I32: 26 };
const VALUE_TYPES = [
  'Uint8',
  'Int8',
  'Uint16',
  'Int16',
  'Uint32',
  'Int32',
  'Float32',
  'Bool',
  'String',
  'Array',
  'BigUint64',
  'BigInt64',
  'Float64',
];
const ALIGNMENT = 32;

/**
 * Yields a GGUF file as its size and its parts, each at an offset. A tensor with `sizeBytes` instead
 * of `data` is a hole. A metadata value is a string, a 16-bit number, or a pair of one of
 * VALUE_TYPES and a value. The value of an array is a pair of its element type and its elements.
 */
export function layOutGguf(tensors, { metadata = {}, isBigEndian = false } = {}) {
  const encodeInteger = (size, value) => {
    const bytes = Buffer.alloc(8);
    bytes.writeBigUInt64LE(BigInt(value));
    return isBigEndian ? bytes.subarray(0, size).reverse() : bytes.subarray(0, size);
  };
  const encodeString = (text) => [encodeInteger(8, Buffer.byteLength(text)), Buffer.from(text)];
  const encodeValue = (type, value) => {
    if (type === 'Array') {
      const [elementType, elements] = value;
      const prefix = [
        encodeInteger(4, VALUE_TYPES.indexOf(elementType)),
        encodeInteger(8, elements.length),
      ];
      return [...prefix, ...elements.flatMap((each) => encodeValue(elementType, each))];
    }
    if (type === 'String' || type === 'Bool') {
      return type === 'String' ? encodeString(value) : [encodeInteger(1, value)];
    }
    const view = new DataView(new ArrayBuffer(type.match(/\d+/)[0] / 8));
    view[`set${type}`](0, value, !isBigEndian);
    return [Buffer.from(view.buffer)];
  };
  const alignOffset = (offset) => Math.ceil(offset / ALIGNMENT) * ALIGNMENT;

  const entries = Object.entries(tensors);
  const pairs = Object.entries(metadata);
  const header = [
    Buffer.from('GGUF'),
    encodeInteger(4, 3),
    encodeInteger(8, entries.length),
    encodeInteger(8, pairs.length),
  ];
  for (const [key, value] of pairs) {
    const [type, content] = Array.isArray(value)
      ? value
      : [typeof value === 'string' ? 'String' : 'Uint16', value];
    header.push(
      encodeString(key),
      encodeInteger(4, VALUE_TYPES.indexOf(type)),
      encodeValue(type, content),
    );
  }
  const parts = [];
  let end = 0;
  for (const [name, tensor] of entries) {
    const { type, m, k, dimensions = [k, m], data, sizeBytes = data.byteLength } = tensor;
    header.push(encodeString(name), encodeInteger(4, dimensions.length));
    header.push(dimensions.map((dimension) => encodeInteger(8, dimension)));
    header.push(encodeInteger(4, TYPE_NUMBERS[type]), encodeInteger(8, end));
    parts.push(...(data ? [[end, Buffer.from(data.buffer)]] : []));
    end = alignOffset(end + sizeBytes);
  }
  const bytes = Buffer.concat(header.flat());
  const start = alignOffset(bytes.length);
  return {
    size: start + end,
    parts: [[0, bytes], ...parts.map(([at, part]) => [start + at, part])],
  };
}

export function createGgufBytes(tensors, options) {
  const { size, parts } = layOutGguf(tensors, options);
  const file = new Uint8Array(size);
  for (const [offset, bytes] of parts) {
    file.set(bytes, offset);
  }
  return file;
}

/** Holes take no room on disk. */
export function writeGguf(path, tensors, options) {
  const { size, parts } = layOutGguf(tensors, options);
  const file = openSync(path, 'w');
  ftruncateSync(file, size);
  for (const [offset, bytes] of parts) {
    writeSync(file, bytes, 0, bytes.length, offset);
  }
  closeSync(file);
  return path;
}

/** An F32 tensor of zeros, as a hole. */
export function createZeroTensor(m, k) {
  return { type: 'F32', m, k, sizeBytes: 4 * m * k };
}
