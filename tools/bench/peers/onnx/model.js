// Writes an ONNX model: a chain of MatMulNBits nodes with random weights of 4 bits in blocks of 32.
// The numbers in messages are the fields of onnx.proto.
import { randomBytes } from 'node:crypto';

/** @typedef {'f32' | 'int8' | 'f16'} Arithmetic */
/** @typedef {[number, number | string | Uint8Array]} Field */

const [FLOAT, UINT8, FLOAT16] = [1, 2, 10];
const INTEGER_ATTRIBUTE = 2;
const INT8_ACCURACY = 4;
const BLOCK_VALUES = 32;
const CODE_MAGNITUDE = 4.6;
const ROTATION_BYTES = 300e6;

/** @param {number} value @returns {number[]} */
const encodeVarint = (value) =>
  value < 128 ? [value] : [(value % 128) + 128, ...encodeVarint(value >>> 7)];

/** @param {Field[]} fields */
function encodeMessage(...fields) {
  const chunks = fields.flatMap(([number, value]) => {
    if (typeof value === 'number') {
      return [Buffer.from([...encodeVarint(number * 8), ...encodeVarint(value)])];
    }
    const bytes = typeof value === 'string' ? Buffer.from(value) : value;
    return [Buffer.from([...encodeVarint(number * 8 + 2), ...encodeVarint(bytes.length)]), bytes];
  });
  return Buffer.concat(chunks);
}

/** @param {number} number @param {Field[1][]} values @returns {Field[]} */
const repeatField = (number, values) => values.map((value) => [number, value]);

/** @param {string} name @param {number} type @param {number[]} shape @param {Uint8Array} data */
const encodeTensor = (name, type, shape, data) =>
  encodeMessage(...repeatField(1, shape), [2, type], [8, name], [9, data]);

/** A matrix of floats with any number of rows. @param {string} name @param {number} columns */
function encodeValueInfo(name, columns) {
  const shape = encodeMessage([1, encodeMessage([2, 'n'])], [1, encodeMessage([1, columns])]);
  return encodeMessage([1, name], [2, encodeMessage([1, encodeMessage([1, FLOAT], [2, shape])])]);
}

/**
 * @param {string} operator @param {string[]} inputs @param {string} output
 * @param {Record<string, number>} attributes
 */
function encodeNode(operator, inputs, output, attributes, domain = '') {
  const encoded = Object.entries(attributes).map(([name, value]) =>
    encodeMessage([1, name], [3, value], [20, INTEGER_ATTRIBUTE]),
  );
  return encodeMessage(
    ...repeatField(1, inputs),
    [2, output],
    [4, operator],
    ...repeatField(5, encoded),
    [7, domain],
  );
}

/** Its scales keep activations near 1. @param {number} copy @param {number} m @param {number} k */
function generateWeights(copy, m, k) {
  const blocks = k / BLOCK_VALUES;
  const scale = 1 / (CODE_MAGNITUDE * Math.sqrt(k));
  const scales = new Float32Array(m * blocks).map(() => (Math.random() < 0.5 ? -scale : scale));
  return [
    encodeTensor(`codes${copy}`, UINT8, [m, blocks, BLOCK_VALUES / 2], randomBytes((m * k) / 2)),
    encodeTensor(`floats${copy}`, FLOAT, [m * blocks], new Uint8Array(scales.buffer)),
  ];
}

/**
 * Each node's output is the next one's input, so W alternates between m×k and k×m.
 * `length` is even.
 * @param {number} m @param {number} k @param {number} length @param {Arithmetic} arithmetic
 */
export function createChainModel(m, k, length, arithmetic) {
  const copies = Math.min(length, 2 * Math.ceil(ROTATION_BYTES / (m * k)));
  const inner = { to: arithmetic === 'f16' ? FLOAT16 : FLOAT };
  const format = {
    bits: 4,
    block_size: BLOCK_VALUES,
    accuracy_level: arithmetic === 'int8' ? INT8_ACCURACY : 0,
  };
  const nodes = [encodeNode('Cast', ['x'], 'activation0', inner)];
  const initializers = [];
  for (let index = 0; index < length; index++) {
    const [N, K] = index % 2 ? [k, m] : [m, k];
    const copy = index % copies;
    if (index < copies) {
      initializers.push(...generateWeights(copy, N, K));
      nodes.push(encodeNode('Cast', [`floats${copy}`], `scales${copy}`, inner));
    }
    const inputs = [`activation${index}`, `codes${copy}`, `scales${copy}`];
    nodes.push(
      encodeNode(
        'MatMulNBits',
        inputs,
        `activation${index + 1}`,
        { N, K, ...format },
        'com.microsoft',
      ),
    );
  }
  nodes.push(encodeNode('Cast', [`activation${length}`], 'y', { to: FLOAT }));

  const graph = encodeMessage(
    ...repeatField(1, nodes),
    [2, 'chain'],
    ...repeatField(5, initializers),
    [11, encodeValueInfo('x', k)],
    [12, encodeValueInfo('y', k)],
  );
  const operatorSets = [encodeMessage([2, 21]), encodeMessage([1, 'com.microsoft'], [2, 1])];
  return encodeMessage([1, 10], [7, graph], ...repeatField(8, operatorSets));
}
