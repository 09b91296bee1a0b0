// The fused shaders on Dawn, whose compiler the native tests do not use. Expected values are those
// of the unfused graph, whose operations graph.test.js compares with float64.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { upload } from '../dist/src/gpu.js';
import { TemporaryBuffer } from '../dist/src/index.js';
import { openDawn } from '../dist/tools/dawn.js';
import { assertClose, createRandomQ8, createRandomValues } from './support.js';

const [HEAD_SIZE, HEAD_COUNT] = [32, 2];
const WIDTH = HEAD_SIZE * HEAD_COUNT;

const { tools } = await openDawn();
const { anymul } = tools;
after(() => anymul.device.destroy());

const createView = (array, sizes, type) => ({ buffer: upload(anymul.device, array), sizes, type });
const q8Weights = await anymul.createWeights(createRandomQ8(WIDTH, WIDTH));
const f32Data = createRandomValues(WIDTH * WIDTH);
const f32Weights = await anymul.createWeights({ type: 'F32', m: WIDTH, k: WIDTH, data: f32Data });

/** Appends a node whose output is a new temporary, and returns that. */
function addNode(nodes, node, sizes, type) {
  const buffer = new TemporaryBuffer(nodes.length);
  nodes.push({ ...node, y: node.op === 'multiply' ? { buffer } : { buffer, sizes, type } });
  return { buffer, sizes, type };
}

/** Runs the nodes fused and unfused, and returns the fused dispatches. */
async function compareFusion(nodes) {
  const output = createView(new Float32Array(nodes.at(-1).y.sizes.reduce((a, b) => a * b)));
  nodes.at(-1).y.buffer = output.buffer;
  const results = [];
  for (const disableFusion of [false, true]) {
    const graph = await anymul.createGraph(nodes, { disableFusion });
    const data = new Float32Array(output.buffer.size / 4);
    const transfers = [{ buffer: output.buffer, data }];
    await graph.run({ uploads: transfers, downloads: transfers });
    results.push({ data, ...graph.explain() });
    graph.destroy();
  }
  assertClose(results[0].data, results[1].data);
  return results[0].dispatches;
}

function createLayerBuilder(n) {
  const nodes = [];
  const sizes = [WIDTH, n];
  const weight = createView(createRandomValues(WIDTH), [WIDTH]);
  const add = (node) => addNode(nodes, node, sizes);
  const normalize = (x) => add({ op: 'norm', x, weight, epsilon: 1e-5 });
  const multiply = (weights, { buffer }) => add({ op: 'multiply', weights, x: { buffer }, n });
  const addFeedForward = (x) => {
    const normalized = normalize(x);
    const [gate, up] = [0, 1].map(() => multiply(q8Weights, normalized));
    add({ op: 'binary', kind: 'add', a: multiply(q8Weights, add({ op: 'glu', gate, up })), b: x });
  };
  const input = createView(createRandomValues(WIDTH * n), sizes);
  return { nodes, input, add, normalize, multiply, addFeedForward };
}

test('a decoder layer of one token is at most 5 dispatches, with the unfused results', async () => {
  const { nodes, input, add, normalize, multiply, addFeedForward } = createLayerBuilder(1);
  const KEY_COUNT = 4;
  const positions = createView(Int32Array.of(3), [1], 'I32');
  const rotate = (x) => {
    const sizes = [HEAD_SIZE, HEAD_COUNT];
    return addNode(nodes, { op: 'rope', x: { ...x, sizes }, positions }, sizes);
  };
  const writeCache = (x) => {
    const y = createView(new Uint16Array(WIDTH * KEY_COUNT), [WIDTH, KEY_COUNT], 'F16');
    nodes.push({ op: 'setRows', x: { ...x, sizes: [WIDTH] }, indices: positions, y });
    const strideBytes = [2, 2 * WIDTH, 2 * HEAD_SIZE];
    return { ...y, sizes: [HEAD_SIZE, KEY_COUNT, HEAD_COUNT], strideBytes };
  };
  const normalized = normalize(input);
  const sizes = [HEAD_SIZE, 1, HEAD_COUNT];
  const q = { ...rotate(multiply(q8Weights, normalized)), sizes };
  const k = writeCache(rotate(multiply(q8Weights, normalized)));
  const v = writeCache(multiply(f32Weights, normalized));
  const attended = addNode(nodes, { op: 'attention', q, k, v, scale: 0.01 }, sizes);
  addFeedForward(add({ op: 'binary', kind: 'add', a: multiply(q8Weights, attended), b: input }));
  const dispatches = await compareFusion(nodes);
  assert.ok(dispatches.length <= 5, JSON.stringify(dispatches));
});

test("the experts' router is one dispatch, with the unfused results", async () => {
  const nodes = [];
  const x = createView(createRandomValues(8), [8]);
  const scores = addNode(nodes, { op: 'softmax', x }, [8]);
  const indices = addNode(nodes, { op: 'topK', x: scores }, [2], 'I32');
  addNode(nodes, { op: 'getRows', x: { ...scores, sizes: [1, 8] }, indices }, [1, 2]);
  assert.equal((await compareFusion(nodes)).length, 1);
});

test('a norm and a GLU of many tokens convert X for the matrix units', async (t) => {
  const kernels = tools.listKernels();
  tools.forceKernel({ name: kernels.find((name) => name.startsWith('staged-')) });
  t.after(() => tools.forceKernel({}));
  const { nodes, input, addFeedForward } = createLayerBuilder(32);
  addFeedForward(input);
  const names = (await compareFusion(nodes)).map(({ kernel }) => kernel);
  assert.equal(names.filter((name) => name.includes('produce')).length, 2, names.join());
});
