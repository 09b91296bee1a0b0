// Graphs through the package. Expected values are float64 arithmetic written out here; the
// conformance suite tests the kernels' edge cases.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { anymul_op } from '../dist/src/abi.js';
import { download, runInErrorScope, Usage, upload } from '../dist/src/gpu.js';
import { Anymul, TemporaryBuffer } from '../dist/src/index.js';
import { createGpu } from '../dist/tools/dawn.js';
import {
  assertClose,
  assertRejects,
  computeProduct,
  createRandomQ8,
  createRandomValues,
  mockMethod,
} from './support.js';

const anymul = await Anymul.open({ gpu: createGpu(), maxTier: 'vector' });
const { device } = anymul;
const uncapturedErrors = [];
device.addEventListener('uncapturederror', ({ error }) => uncapturedErrors.push(error.message));
after(() => {
  anymul.destroy();
  assert.deepEqual(uncapturedErrors, []);
});

const [COLUMNS, ROWS] = [32, 3];
const SIZES = [COLUMNS, ROWS];
const [a, b] = [0, 1].map(() => createRandomValues(COLUMNS * ROWS));
const tensor = createRandomQ8(COLUMNS, COLUMNS);
const weights = await anymul.createWeights(tensor);

function createView(array, sizes = SIZES) {
  return {
    buffer: upload(device, array),
    sizes,
    type: array instanceof Int32Array ? 'I32' : 'F32',
  };
}

const getRow = (array, row) => [...array.subarray(row * COLUMNS, (row + 1) * COLUMNS)];
const mapRows = (array, apply) => [0, 1, 2].flatMap((row) => apply(getRow(array, row), row));
const computeSum = (values) => values.reduce((sum, value) => sum + value, 0);
const createZeros = (length) => Array(length).fill(0);

function computeSoftmax(logits) {
  const sum = computeSum(logits.map(Math.exp));
  return logits.map((logit) => Math.exp(logit) / sum);
}

function computeRmsNorm(row, epsilon) {
  const rms = Math.sqrt(computeSum(row.map((value) => value ** 2)) / row.length + epsilon);
  return row.map((value) => value / rms);
}

describe('operations', () => {
  const x = createView(a);
  const other = createView(b);
  const positions = Int32Array.of(0, 5, 1000);
  const causalMask = Float32Array.from({ length: 9 }, (_, i) => (i % 3 > i / 3 ? -Infinity : 0));

  /** Each has the node without `op` and `y`, the sizes of y, and y's expected values. */
  const CASES = {
    multiply: [
      { weights, x: { buffer: x.buffer }, n: ROWS },
      null,
      computeProduct(a, tensor.values, COLUMNS),
    ],
    unary: [{ kind: 'leakyRelu', x, alpha: 0.25 }, SIZES, a.map((v) => (v > 0 ? v : v / 4))],
    binary: [
      { kind: 'subtract', a: x, b: { ...other, sizes: [COLUMNS] } },
      SIZES,
      a.map((v, i) => v - b[i % COLUMNS]),
    ],
    glu: [{ gate: x, up: other }, SIZES, a.map((v, i) => (v / (1 + Math.exp(-v))) * b[i])],
    norm: [
      { x, weight: { ...other, sizes: [COLUMNS] }, epsilon: 0.5 },
      SIZES,
      mapRows(a, (row) => computeRmsNorm(row, 0.5).map((v, i) => v * b[i])),
    ],
    softmax: [
      { x, mask: other, scale: 2 },
      SIZES,
      mapRows(a, (row, r) => computeSoftmax(row.map((v, i) => 2 * v + getRow(b, r)[i]))),
    ],
    sumRows: [{ x }, [1, ROWS], mapRows(a, computeSum)],
    topK: [
      { x, ascending: true },
      [2, ROWS],
      Int32Array.from(
        mapRows(a, (row) => [...row.keys()].sort((i, j) => row[i] - row[j]).slice(0, 2)),
      ),
    ],
    rope: [
      {
        mode: 'neox',
        x: { ...x, sizes: [COLUMNS, 1, ROWS] },
        positions: createView(positions, [ROWS]),
        frequencyBase: 500,
      },
      [COLUMNS, 1, ROWS],
      mapRows(a, (row, token) =>
        row.map((v, i) => {
          const angle = positions[token] * 500 ** (-(i % 16) / 16);
          return v * Math.cos(angle) + (i < 16 ? -row[i + 16] : row[i - 16]) * Math.sin(angle);
        }),
      ),
    ],
    getRows: [
      { x, indices: createView(Int32Array.of(2, 0), [2]) },
      [COLUMNS, 2],
      [...getRow(a, 2), ...getRow(a, 0)],
    ],
    setRows: [
      {
        x: { ...x, sizes: [COLUMNS] },
        indices: { buffer: upload(device, BigInt64Array.of(1n)), type: 'I64', sizes: [1] },
      },
      [COLUMNS, 2],
      [...createZeros(COLUMNS), ...getRow(a, 0)],
    ],
    copy: [
      { x: { ...x, sizes: [ROWS, COLUMNS], strideBytes: [4 * COLUMNS, 4] } },
      [ROWS * COLUMNS],
      a.map((_, i) => a[(i % ROWS) * COLUMNS + Math.floor(i / ROWS)]),
    ],
    repeat: [
      { x: { ...x, sizes: [COLUMNS], offsetBytes: 4 * COLUMNS } },
      SIZES,
      mapRows(a, () => getRow(a, 1)),
    ],
    concat: [{ a: x, b: other, dimension: 1 }, [COLUMNS, 2 * ROWS], [...a, ...b]],
    pad: [{ x, leading: [1] }, [COLUMNS + 3, ROWS], mapRows(a, (row) => [0, ...row, 0, 0])],
    attention: [
      { q: x, k: other, v: x, mask: createView(causalMask, [ROWS, ROWS]) },
      SIZES,
      mapRows(a, (query, index) => {
        const logits = [...computeProduct(Float32Array.from(query), b, COLUMNS)].slice(
          0,
          index + 1,
        );
        const probabilities = computeSoftmax(logits.map((v) => v / Math.sqrt(COLUMNS)));
        return query.map((_, i) =>
          computeSum(probabilities.map((p, key) => p * getRow(a, key)[i])),
        );
      }),
    ],
  };

  for (const op of anymul_op.names) {
    test(op, async () => {
      const [fields, sizes, expected] = CASES[op];
      const data = new (expected instanceof Int32Array ? Int32Array : Float32Array)(
        expected.length,
      );
      const y = sizes ? createView(data, sizes) : { buffer: upload(device, data) };
      const graph = await anymul.createGraph([{ op, ...fields, y }]);
      await graph.run({ downloads: [{ buffer: y.buffer, data }] });
      assertClose(data, expected);
      graph.destroy();
    });
  }
});

/** y = x + norm(x) · Wᵀ, through two temporaries. */
function describeLayer(layerWeights = weights) {
  const [x, y] = [0, 1].map(() => createView(new Float32Array(a.length)));
  const [normalized, projected] = [0, 7].map((id) => ({ buffer: new TemporaryBuffer(id) }));
  const nodes = [
    { op: 'norm', x, y: { ...normalized, sizes: SIZES } },
    { op: 'multiply', weights: layerWeights, x: normalized, y: projected, n: ROWS },
    { op: 'binary', kind: 'add', a: x, b: { ...projected, sizes: SIZES }, y },
  ];
  return { nodes, input: x.buffer, output: y.buffer };
}

function computeLayer(x) {
  const normalized = Float64Array.from(mapRows(x, (row) => computeRmsNorm(row, 0)));
  return computeProduct(normalized, tensor.values, COLUMNS).map((value, i) => value + x[i]);
}

function recordAndSubmit(graph) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  graph.record(pass);
  pass.end();
  device.queue.submit([encoder.finish()]);
}

describe('a layer', () => {
  for (const disableFusion of [false, true]) {
    test(`runs with new inputs each time, with disableFusion ${disableFusion}`, async () => {
      const { nodes, input, output } = describeLayer();
      const graph = await anymul.createGraph(nodes, { disableFusion });
      for (const x of [a, b]) {
        const data = new Float32Array(a.length);
        await graph.run({
          uploads: [{ buffer: input, data: x }],
          downloads: [{ buffer: output, data }],
        });
        assertClose(data, computeLayer(x));
      }
      const { dispatches, memoryBytes } = graph.explain();
      assert.deepEqual([...new Set(dispatches.flatMap((each) => each.nodes))].sort(), [0, 1, 2]);
      if (disableFusion) {
        assert.deepEqual(
          dispatches.map((each) => each.nodes),
          [[0], [1], [2]],
        );
        assert.match(dispatches[0].kernel, /norm/);
        assert.ok(dispatches[1].hasBarrier && memoryBytes >= 2 * a.byteLength);
      }
      graph.destroy();
    });
  }

  test('concurrent runs take effect in call order, with transfers at offsets', async () => {
    const { nodes, input, output } = describeLayer();
    const graph = await anymul.createGraph(nodes);
    const [hidden, data] = [new Float32Array(a.length), new Float32Array(COLUMNS + 1)];
    const offsetBytes = 4 * COLUMNS;
    await Promise.all([
      graph.run({
        uploads: [{ buffer: input, data: a }],
        downloads: [{ buffer: output, data: hidden }],
      }),
      graph.run({
        uploads: [{ buffer: input, offsetBytes, data: hidden.subarray(0, COLUMNS) }],
        downloads: [{ buffer: output, offsetBytes, data: data.subarray(1) }],
      }),
    ]);
    assertClose(data, [0, ...getRow(computeLayer(computeLayer(a)), 0)]);
    graph.destroy();
  });

  test('it compiles in the background, and replays without a new object or write', async (t) => {
    const instance = await Anymul.adopt(device, { maxTier: 'vector' });
    t.after(() => instance.destroy());
    const { nodes, input, output } = describeLayer(await instance.createWeights(tensor));
    const compiling = mockMethod(t, device, 'createComputePipeline');
    const graph = await instance.createGraph(nodes);
    device.queue.writeBuffer(input, 0, a);
    recordAndSubmit(graph);
    await graph.run();
    device.queue.writeBuffer(input, 0, b);

    const { queue } = device;
    Object.defineProperty(device, 'queue', { value: queue, configurable: true });
    const mocks = [
      compiling,
      mockMethod(t, device, 'createBindGroup'),
      mockMethod(t, device, 'createBuffer'),
      mockMethod(t, queue, 'writeBuffer'),
    ];
    await graph.run();
    await runInErrorScope(device, () => recordAndSubmit(graph));
    await graph.run();
    assert.deepEqual(
      mocks.map((mock) => mock.callCount()),
      [0, 0, 0, 0],
    );

    queue.writeBuffer(input, 0, a);
    recordAndSubmit(graph);
    assertClose(await download(device, output, new Float32Array(a.length)), computeLayer(a));
  });

  test('warmGraph() compiles what a shorter context needs, and allocates nothing', async (t) => {
    const instance = await Anymul.adopt(device, { maxTier: 'vector' });
    t.after(() => instance.destroy());
    const [q, y] = [0, 1].map(() => createView(a, [COLUMNS]));
    const cache = upload(device, new Float32Array(COLUMNS * 2048));
    const describeNodes = (keyCount) => {
      const k = { buffer: cache, type: 'F16', sizes: [COLUMNS, keyCount] };
      return [{ op: 'attention', q, k, v: k, y }];
    };
    const allocating = mockMethod(t, device, 'createBuffer');
    const compiling = mockMethod(t, device, 'createComputePipelineAsync');
    compiling.mockImplementation(async () => ({}));
    await instance.warmGraph(describeNodes(4096));
    const pipelineCount = compiling.callCount();
    assert.equal(allocating.callCount(), 0);
    for (const keyCount of [1, 33, 700, 4096]) {
      (await instance.createGraph(describeNodes(keyCount))).destroy();
    }
    assert.equal(compiling.callCount(), pipelineCount);
  });

  test('an empty graph only transfers', async () => {
    const [graph, buffer, data] = [
      await anymul.createGraph([]),
      upload(device, b),
      new Float32Array(a.length),
    ];
    await graph.run({ uploads: [{ buffer, data: a }], downloads: [{ buffer, data }] });
    assert.deepEqual(data, a);
  });
});

describe('errors', () => {
  const [x, y] = [createView(a), createView(b)];
  const norm = { op: 'norm', x, y };

  test('a bad node is named, with its field and value', async () => {
    const cases = [
      [{ ...norm, op: 'rms' }, /^nodes\[1\]\.op \('rms'\) must be one of multiply, unary/],
      [{ x, y }, /^nodes\[1\]\.op \(undefined\)/],
      [null, /^nodes\[1\] \(null\) must be an object/],
      [{ ...norm, name: 3 }, /^nodes\[1\]\.name \(3\) must be a string/],
      [{ ...norm, eps: 1 }, /^a key of nodes\[1\] \('eps'\)/],
      [{ ...norm, alpha: 1 }, /^a key of nodes\[1\] \('alpha'\)/],
      [{ ...norm, x: { ...x, shape: [1] } }, /^a key of nodes\[1\]\.x \('shape'\)/],
      [{ ...norm, kind: 'silu' }, /^nodes\[1\]\.kind \('silu'\) must be one of rms, layer, l2$/],
      [{ ...norm, y: { ...y, sizes: [32, -3] } }, /^nodes\[1\]\.y\.sizes\[1\] \(-3\)/],
      [{ ...norm, name: 'größe', x: { ...x, sizes: [16, ROWS] } }, /node 1\b.*größe.*16/],
      [{ ...norm, x: { ...x, buffer: a } }, /node 1\b.*\bx\b/],
      [{ ...norm, x: { ...x, buffer: new TemporaryBuffer(4) } }, /node 1\b.*temporary/],
    ];
    for (const [node, message] of cases) {
      await assertRejects(() => anymul.createGraph([norm, node]), message);
    }
    await assertRejects(() => anymul.createGraph(norm), /^nodes .* must be an array/);
    await assertRejects(() => anymul.createGraph([], { fuse: true }), /\('fuse'\)/);
    await assertRejects(() => new TemporaryBuffer(2 ** 20), /^id \(1048576\)/);
    const problem = {
      weights,
      x: { buffer: new TemporaryBuffer(0) },
      y: { buffer: y.buffer },
      n: 1,
    };
    await assertRejects(() => anymul.run(problem), /only in a graph/);
  });

  test('a bad transfer is named, and nothing is uploaded or run', async () => {
    const graph = await anymul.createGraph([norm]);
    const transfer = { buffer: x.buffer, data: b };
    const storageOnly = device.createBuffer({ size: b.byteLength, usage: Usage.STORAGE });
    const cases = [
      [{ offsetBytes: 4 }, /^downloads\[0\].*384/],
      [{ data: new Uint8Array(3) }, /^downloads\[0\].*multiples? of 4/],
      [{ data: [1] }, /^downloads\[0\]\.data must be a typed array/],
      [{ buffer: storageOnly }, /^downloads\[0\]\.buffer .* COPY_SRC/],
      [{ offset: 0 }, /^a key of downloads\[0\] \('offset'\)/],
    ];
    for (const [fields, message] of cases) {
      await assertRejects(
        () => graph.run({ uploads: [transfer], downloads: [{ ...transfer, ...fields }] }),
        message,
      );
    }
    await assertRejects(() => graph.run({ upload: [] }), /\('upload'\)/);
    assert.deepEqual(await download(device, x.buffer, new Float32Array(a.length)), a);
    assert.deepEqual(await download(device, y.buffer, new Float32Array(b.length)), b);
  });

  test('a destroyed graph, or one whose weights or buffers are destroyed, is rejected', async () => {
    const ownWeights = await anymul.createWeights(tensor);
    const { nodes, input } = describeLayer(ownWeights);
    const graph = await anymul.createGraph(nodes);
    input.destroy();
    await assertRejects(() => graph.run(), /destroyed/, 'device');
    ownWeights.destroy();
    await assertRejects(() => recordAndSubmit(graph), /weights have been destroyed/);
    graph.destroy();
    graph.destroy();
    for (const call of [() => graph.run(), () => graph.explain(), () => recordAndSubmit(graph)]) {
      await assertRejects(call, /graph has been destroyed/);
    }
  });
});
