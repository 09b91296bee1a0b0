// Operands in typed arrays: aliasing, concurrent runs, element types, and sizes past one buffer.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { Usage, upload } from '../dist/src/gpu.js';
import { Anymul, decode } from '../dist/src/index.js';
import { createGpu } from '../dist/tools/dawn.js';
import {
  assertClose,
  assertRejects,
  computeProduct,
  getRandomInteger,
  mockMethod,
} from './support.js';

const anymul = await Anymul.open({ gpu: createGpu(), maxTier: 'vector' });
const { device } = anymul;
after(() => anymul.destroy());

const K = 32;
const F16_VALUES = [0, 0x3c00, 0x4000, 0x4200]; // 0, 1, 2 and 3
const createOnes = (length) => new Float32Array(length).fill(1);
const createSequence = (length) => Float32Array.from({ length }, (_, i) => i);
const createF32Weights = (owner, data, m, k, batches) =>
  owner.createWeights({ type: 'F32', m, k, batches, data });
const ones = await createF32Weights(anymul, createOnes(K * K), K, K);

/** Each element of Y is the sum of a row of X. */
function describeSum(x, y, fields) {
  return { weights: ones, x: { buffer: x }, y: { buffer: y }, n: 1, ...fields };
}

/** Y = X, for `n` scalars. */
function describeCopy(x, y, n, ending) {
  return { w: { buffer: createOnes(1) }, m: 1, k: 1, x, y, n, ending };
}

const SCHEDULES = {
  'one run()': (problems) => anymul.run(problems),
  'concurrent run() calls': (problems) => Promise.all(problems.map((each) => anymul.run(each))),
};

for (const [name, runAll] of Object.entries(SCHEDULES)) {
  describe(name, () => {
    test('a later X sees an earlier Y through another subarray', async () => {
      const memory = new Float32Array(3 * K);
      const y = new Float32Array(K);
      await runAll([
        describeSum(createOnes(K), memory.subarray(K, 2 * K)),
        describeSum(memory.subarray(K), y),
      ]);
      assert.deepEqual(y, new Float32Array(K).fill(1024));
    });

    test('interleaved F16 outputs that share words all arrive', async () => {
      const buffer = new Uint16Array(8).fill(7);
      const describeColumn = (index) =>
        describeCopy(
          { buffer: new Float32Array(2).fill(index + 1) },
          { buffer, type: 'F16', offsetBytes: 2 * index, strideBytes: 8 },
          2,
        );
      await runAll([0, 1, 2].map(describeColumn));
      const row = [...F16_VALUES.slice(1), 7];
      assert.deepEqual([...buffer], [...row, ...row]);
    });

    test('F16 results that start and end inside words reach a later X', async () => {
      const n = 5001; // more than one row of the texture that forwards them
      const buffer = new Uint16Array(n + 2).fill(F16_VALUES[1]);
      const x = Float32Array.from({ length: n }, (_, i) => i % 4);
      const y = new Float32Array(n + 2);
      await runAll([
        describeCopy({ buffer: x }, { buffer: buffer.subarray(1), type: 'F16' }, n),
        describeCopy({ buffer: Float32Array.of(3) }, { buffer, type: 'F16' }, 1),
        describeCopy({ buffer, type: 'F16' }, { buffer: y }, n + 2),
      ]);
      assert.deepEqual(y, Float32Array.of(3, ...x, 1));
    });

    test('every accumulation into one Y counts', async () => {
      const y = createOnes(K);
      await runAll(Array(20).fill(describeSum(createOnes(K), y, { ending: { combine: 'add' } })));
      assert.deepEqual(y, new Float32Array(K).fill(1 + 20 * K));
    });

    test('random strided copies within one array equal sequential execution', async () => {
      const HALF = 24;
      for (let iteration = 0; iteration < 20; iteration++) {
        const actual = createSequence(2 * HALF);
        const expected = actual.slice();
        const problems = Array.from({ length: 8 }, () => {
          const n = 1 + getRandomInteger(6);
          const sourceHalf = getRandomInteger(2);
          const [x, y] = [sourceHalf, 1 - sourceHalf].map((half) => {
            const stride = 1 + getRandomInteger(3);
            return { stride, first: half * HALF + getRandomInteger(HALF - (n - 1) * stride) };
          });
          const combine = ['store', 'add'][getRandomInteger(2)];
          for (let i = 0; i < n; i++) {
            const index = y.first + i * y.stride;
            expected[index] =
              expected[x.first + i * x.stride] + (combine === 'add' ? expected[index] : 0);
          }
          const describeView = ({ first, stride }) => ({
            buffer: actual.subarray(first),
            strideBytes: 4 * stride,
          });
          return describeCopy(describeView(x), describeView(y), n, { combine });
        });
        await runAll(problems);
        assert.deepEqual(actual, expected);
      }
    });
  });
}

describe('unfinished runs', () => {
  test('inputs are read during the call, and bytes outside Y may change meanwhile', async () => {
    const [x, y] = [new Float32Array(K), new Float32Array(2 * K + 1)];
    const runs = [0, 1].map((i) =>
      anymul.run(describeSum(x.fill(i + 1), y, { y: { buffer: y, offsetBytes: 4 * K * i } })),
    );
    y[2 * K] = 5;
    await Promise.all(runs);
    assert.deepEqual([...y], [...Array(K).fill(K), ...Array(K).fill(2 * K), 5]);
  });

  test('a run that depends on a failed one rejects too, and writes nothing', async () => {
    const destroyed = upload(device, createOnes(K));
    destroyed.destroy();
    const [hidden, y] = [createOnes(K), createOnes(K)];
    const runs = [describeSum(destroyed, hidden), describeSum(hidden, y)].map((each) =>
      anymul.run(each),
    );
    await Promise.all([
      assertRejects(() => runs[0], /destroyed/, 'device'),
      assertRejects(() => runs[1], /an earlier run\(\).* has failed/, 'device'),
    ]);
    assert.deepEqual([hidden, y], [createOnes(K), createOnes(K)]);
    await anymul.run(describeSum(hidden, y));
    assert.equal(y[0], K);
  });

  test('a Y that is detached meanwhile is an error', async () => {
    const y = new Float32Array(K);
    const running = anymul.run(describeSum(createOnes(K), y));
    structuredClone(y.buffer, { transfer: [y.buffer] });
    await assertRejects(() => running, /ArrayBuffer was detached/);
  });
});

test('a Y that overlaps an input of its own problem is rejected', async () => {
  const memory = createOnes(2 * K);
  await assertRejects(
    () => anymul.run(describeSum(memory.subarray(0), memory.subarray(K - 1))),
    /y.* overlaps? x/i,
  );
});

test('views past 2 GiB of an ArrayBuffer are distinct from those at its start', async () => {
  const memory = new ArrayBuffer(2 ** 31 + 8 * K);
  const [x, hidden, y] = [0, 2 ** 31, 2 ** 31 + 4 * K].map(
    (offset) => new Float32Array(memory, offset, K),
  );
  await anymul.run([describeSum(x.fill(1), hidden), describeSum(hidden, y)]);
  assert.deepEqual([x[0], hidden[0], y[0]], [1, K, K * K]);
});

describe('array classes', () => {
  test('elements of another type are rejected in every operand', async () => {
    const sum = describeSum(createOnes(K), new Float32Array(K));
    const getRow = { ...sum, operation: 'getRows' };
    const f64 = { buffer: new Float64Array(K) };
    const cases = [
      ['x', { ...sum, x: f64 }],
      ['x', { ...sum, x: { buffer: new Int32Array(K) } }],
      ['x', { ...sum, x: { buffer: new Uint16Array(2 * K) } }],
      ['x', { ...sum, x: { buffer: createOnes(K), type: 'F16' } }],
      ['y', { ...sum, y: f64 }],
      ['w', { ...describeCopy(sum.x, sum.y, 1), w: f64 }],
      ['bias', { ...sum, ending: { bias: f64 } }],
      ['scales', { ...sum, ending: { scales: f64 } }],
      ['ids', { ...getRow, ids: { buffer: BigInt64Array.of(1n, 2n, 3n, 4n) } }],
      ['ids', { ...getRow, ids: { buffer: Float32Array.of(1) } }],
      ['ids', { ...getRow, ids: { buffer: Uint8Array.of(1, 2, 3, 4) } }],
    ];
    for (const [name, problem] of cases) {
      const message = new RegExp(`^${name}\\.buffer \\(\\w+Array\\) must be one of`);
      for (const method of ['run', 'warm', 'explain']) {
        await assertRejects(() => anymul[method](problem), message);
      }
    }
  });

  test('they are rejected in tensors, byte sources and decode() too', async () => {
    const tensor = { type: 'F32', m: 1, k: K, data: createOnes(K) };
    const create = (fields, options) => () =>
      anymul.createWeights({ ...tensor, ...fields }, options);
    const data = new Float64Array(K);
    await assertRejects(create({ data }), /tensor\.data \(Float64Array\)/);
    await assertRejects(create({ type: 'Q8_0' }), /\(Float32Array\) .* for the type Q8_0/);
    await assertRejects(create({}, { gate: { ...tensor, data } }), /gate\.data \(Float64Array\)/);
    const source = { size: 4 * K, read: async (_, length) => createOnes(length) };
    await assertRejects(create({ data: source }), /a Uint8Array, not Float32Array/);
    await assertRejects(() => decode('F16', createOnes(K)), /blocks \(Float32Array\)/);
  });

  test('raw bytes are accepted at any address', async () => {
    for (const address of [0, 1, 2, 3]) {
      const memory = new Uint8Array(address + 8 * K);
      memory.set(new Uint8Array(createOnes(K).buffer), address);
      const y = new DataView(memory.buffer, address + 4 * K);
      await anymul.run(describeSum(memory.subarray(address), y));
      assert.equal(y.getFloat32(4 * (K - 1), true), K);
    }
  });
});

describe('arrays larger than maxBufferSize', () => {
  const MAX_BUFFER_SIZE = 8192;
  const N = 150;

  /** Adopts the device with a lower limit, and fails on any larger buffer for an operand. */
  async function limitBufferSize(t) {
    const descriptor = Object.getOwnPropertyDescriptor(device, 'limits');
    const limits = new Proxy(device.limits, {
      get: (original, key) => (key === 'maxBufferSize' ? MAX_BUFFER_SIZE : original[key]),
    });
    Object.defineProperty(device, 'limits', { value: limits, configurable: true });
    const limited = await Anymul.adopt(device, { maxTier: 'vector' });
    Object.defineProperty(device, 'limits', descriptor);

    const creating = mockMethod(t, device, 'createBuffer');
    t.after(() => {
      limited.destroy();
      for (const { usage, size } of creating.calls.map(({ result }) => result)) {
        assert.ok(usage & Usage.UNIFORM || size <= MAX_BUFFER_SIZE, `${size} bytes`);
      }
    });
    return limited;
  }

  test('a chain of problems is split along n', async (t) => {
    const limited = await limitBufferSize(t);
    const weights = await createF32Weights(limited, createOnes(K * K), K, K);
    const x = Float32Array.from({ length: N * K }, (_, i) => Math.floor(i / K));
    const [hidden, y] = [new Float32Array(N * K), createOnes(N * K)];
    await limited.run([
      describeSum(x, hidden, { weights, n: N }),
      describeSum(hidden, y, { weights, n: N, ending: { combine: 'add' } }),
    ]);
    assert.deepEqual(
      y,
      x.map((token) => 1 + token * K * K),
    );
  });

  test('ids are split with their tokens', async (t) => {
    const limited = await limitBufferSize(t);
    const EXPERT_COUNT = 3;
    const values = createSequence(EXPERT_COUNT * K);
    const rows = await createF32Weights(limited, values, EXPERT_COUNT, K);
    const experts = await createF32Weights(limited, values, K, 1, [EXPERT_COUNT]);
    const ids = Int32Array.from({ length: 2 * N }, () => getRandomInteger(EXPERT_COUNT));
    const expected = [...ids].flatMap((id) => [...values.subarray(id * K, (id + 1) * K)]);
    const x = { buffer: createOnes(N) };
    for (const fields of [
      { operation: 'getRows', weights: rows, n: 2 * N },
      { operation: 'multiplyExperts', weights: experts, x, n: N, slots: 2 },
    ]) {
      const y = new Float32Array(2 * N * K);
      await limited.run({ ...fields, ids: { buffer: ids }, y: { buffer: y } });
      assert.deepEqual([...y], expected);
    }
  });

  test('W and a transposed Y are split too', async (t) => {
    const limited = await limitBufferSize(t);
    const [w, x, y] = [createSequence(N * K), createSequence(2 * K), new Float32Array(2 * N)];
    await limited.run({ w: { buffer: w }, m: N, k: K, x: { buffer: x }, y: { buffer: y }, n: 2 });
    assertClose(y, computeProduct(x, w, K));

    const outer = new Float32Array(N * K);
    const copy = describeCopy(
      { buffer: createSequence(K) },
      { buffer: outer, transposed: true },
      K,
    );
    await limited.run({ ...copy, w: { buffer: createSequence(N) }, m: N });
    assert.deepEqual(
      outer,
      outer.map((_, i) => Math.floor(i / K) * (i % K)),
    );
  });

  test('a sparse X is gathered, with the pending results that it overlaps', async (t) => {
    const limited = await limitBufferSize(t);
    const [hidden, y] = [new Float32Array(N * K), new Float32Array(N)];
    await limited.run([
      describeCopy({ buffer: createSequence(N * K) }, { buffer: hidden }, N * K),
      describeCopy({ buffer: hidden, strideBytes: 4 * K }, { buffer: y }, N),
    ]);
    assert.deepEqual(
      y,
      y.map((_, i) => i * K),
    );
  });
});
