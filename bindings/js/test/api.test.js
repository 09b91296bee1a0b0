// The package's own calls, on Dawn. The conformance suite tests the kernels.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { download, runInErrorScope, Usage, upload } from '../dist/src/gpu.js';
import { Anymul, AnymulError, decode, deviceRequirements } from '../dist/src/index.js';
import { createGpu } from '../dist/tools/dawn.js';
import {
  assertClose,
  assertRejects,
  computeProduct,
  createRandomQ8,
  createRandomValues,
  mockMethod,
} from './support.js';

const [M, K] = [20, 64];
const gpu = createGpu();
const anymul = await Anymul.open({ gpu });
const { device } = anymul;
const uncaptured = [];
device.addEventListener('uncapturederror', ({ error }) => uncaptured.push(error.message));
after(() => {
  anymul.destroy();
  assert.deepEqual(uncaptured, []);
});

const tensor = createRandomQ8(M, K);
const weights = await anymul.createWeights(tensor);
const x = createRandomValues(K);
const expected = computeProduct(x, tensor.values, K);

/** Runs one token with some fields replaced, and yields Y. */
async function runOneToken(fields, size = M) {
  const y = new Float32Array(size).fill(2);
  await anymul.run({ weights, x: { buffer: x }, y: { buffer: y }, n: 1, ...fields });
  return y;
}

function submitFrame(recorder, problems) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (const problem of problems) {
    recorder.record(pass, problem);
  }
  pass.end();
  device.queue.submit([encoder.finish()]);
  recorder.reset();
}

describe('typed arrays', () => {
  test('multiply() takes any number of tokens, and several calls at once', async () => {
    const inputs = [1, 3, 40].map((n) => createRandomValues(n * K));
    const results = await Promise.all(inputs.map((each) => anymul.multiply(weights, each)));
    for (const [i, y] of results.entries()) {
      assertClose(y, computeProduct(inputs[i], tensor.values, K));
    }
    assert.equal((await anymul.multiply(weights, new Float32Array())).length, 0);
  });

  test('a call reuses the buffers of a larger one before it, and none of its values', async (t) => {
    await anymul.multiply(weights, new Float32Array(40 * K).fill(Number.NaN));
    const creating = mockMethod(t, device, 'createBuffer');
    assertClose(await anymul.multiply(weights, x), expected);
    assert.deepEqual(await runOneToken({}, M + 1), Float32Array.of(...(await runOneToken()), 2));
    assert.equal(creating.callCount(), 0);
  });

  test('buffers that are kept for later calls are few, and go with destroy()', async (t) => {
    const other = await Anymul.adopt(device);
    const otherWeights = await other.createWeights(tensor);
    await other.multiply(otherWeights, x);
    const creating = mockMethod(t, device, 'createBuffer');
    const calls = Array.from({ length: 40 }, () => other.multiply(otherWeights, x));
    const listCreated = () => creating.calls.map(({ result }) => result);
    await Promise.all(calls);
    const isAlive = (buffer) =>
      runInErrorScope(device, () => {
        const encoder = device.createCommandEncoder();
        encoder.clearBuffer(buffer);
        device.queue.submit([encoder.finish()]);
      }).then(
        () => true,
        () => false,
      );
    const countAlive = async () =>
      (await Promise.all(listCreated().map(isAlive))).filter(Boolean).length;
    const kept = await countAlive();
    assert.ok(
      listCreated().length > 70 && kept > 0 && kept <= 16,
      `${kept} of ${listCreated().length}`,
    );

    const late = other.multiply(otherWeights, x);
    other.destroy();
    await late.catch(() => {});
    assert.equal(await countAlive(), 0);
  });

  test('each epilogue matches float64', async () => {
    const activations = {
      relu: (v) => Math.max(v, 0),
      silu: (v) => v / (1 + Math.exp(-v)),
      gelu: (v) => 0.5 * v * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (v + 0.044715 * v ** 3))),
    };
    const bias = createRandomValues(M);
    for (const [activation, apply] of Object.entries(activations)) {
      const y = await runOneToken({ ending: { activation, scale: 0.5, bias: { buffer: bias } } });
      assertClose(
        y,
        expected.map((sum, i) => apply(0.5 * sum + bias[i])),
      );
    }
    assertClose(
      await runOneToken({ ending: { combine: 'add' } }),
      expected.map((sum) => sum + 2),
    );
    assertClose(
      await runOneToken({ ending: { combine: 'multiply' } }),
      expected.map((sum) => sum * 2),
    );
  });

  test('the activation of gated weights goes to the gate', async () => {
    const gate = createRandomQ8(M, K);
    const pair = await anymul.createWeights(tensor, { gate });
    const gated = computeProduct(x, gate.values, K).map((sum, i) => Math.max(sum, 0) * expected[i]);
    assertClose(await runOneToken({ weights: pair, ending: { activation: 'relu' } }), gated);
  });

  test('ids pick experts, and rows', async () => {
    const stack = createRandomQ8(M, K, { batches: [3] });
    const all = computeProduct(x, stack.values, K);
    const ids = { buffer: Int32Array.of(2, 0) };
    const experts = { operation: 'multiplyExperts', weights: await anymul.createWeights(stack) };
    assertClose(await runOneToken({ ...experts, ids, slots: 2 }, 2 * M), [
      ...all.slice(2 * M),
      ...all.slice(0, M),
    ]);
    assert.deepEqual(
      await runOneToken({ operation: 'getRows', ids }, K),
      tensor.values.slice(2 * K, 3 * K),
    );
  });

  test('an array may be part of a buffer, and end inside a word', async () => {
    const ONE = 0x3c00; // in f16
    const f16Bits = new Uint16Array(6).fill(7);
    const w = { buffer: new Uint16Array(3).fill(ONE), type: 'F16' };
    const y = { buffer: f16Bits.subarray(1, 4), type: 'F16' };
    await anymul.run({ w, m: 3, k: 1, x: { buffer: Float32Array.of(1) }, y, n: 1 });
    assert.deepEqual([...f16Bits], [7, ONE, ONE, ONE, 7, 7]);
  });

  test('a later problem of a run sees the results of an earlier one', async () => {
    const square = createRandomQ8(K, K);
    const [middle, y] = [new Float32Array(K), new Float32Array(M)];
    await anymul.run([
      {
        weights: await anymul.createWeights(square),
        x: { buffer: x },
        y: { buffer: middle },
        n: 1,
      },
      { weights, x: { buffer: middle }, y: { buffer: y }, n: 1 },
    ]);
    assertClose(y, computeProduct(computeProduct(x, square.values, K), tensor.values, K));
  });

  test('decode() is exact', async () => {
    assert.deepEqual(await decode('Q8_0', tensor.data), tensor.values);
  });
});

describe('recording', () => {
  const COUNT = 600; // more than one buffer of parameters holds
  const input = { buffer: upload(device, x) };
  const output = upload(device, new Float32Array(COUNT * M));
  const describeFrame = (getScale) =>
    Array.from({ length: COUNT }, (_, i) => ({
      ...{ weights, x: input, n: 1, ending: { scale: getScale(i) } },
      y: { buffer: output, offsetBytes: 4 * M * i },
    }));

  test('each multiplication of a pass has its own parameters, frame after frame', async () => {
    const recorder = anymul.createRecorder();
    const frames = [(i) => i + 1, (i) => i + 1, (i) => (i % 2 ? i + 1 : -1)].map((getScale) => {
      submitFrame(recorder, describeFrame(getScale));
      return [getScale, download(device, output, new Float32Array(COUNT * M))];
    });
    for (const [getScale, pending] of frames) {
      const y = await pending;
      for (let i = 0; i < COUNT; i++) {
        assertClose(
          y.subarray(i * M, (i + 1) * M),
          expected.map((sum) => sum * getScale(i)),
        );
      }
    }
    recorder.destroy();
  });

  test('a repeated frame makes no bind group, but one on another buffer does', async (t) => {
    const recorder = anymul.createRecorder();
    const [problem] = describeFrame(() => 1);
    submitFrame(recorder, [problem]);
    const created = mockMethod(t, device, 'createBindGroup');
    submitFrame(recorder, [problem]);
    assert.equal(created.callCount(), 0);
    const other = upload(device, new Float32Array(COUNT * M));
    submitFrame(recorder, [{ ...problem, y: { buffer: other } }]);
    assertClose(await download(device, other, new Float32Array(M)), expected);
  });

  test('reset() before the submit leaves recorded parameters as they are', async () => {
    const recorder = anymul.createRecorder();
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const problem of describeFrame((i) => i + 1)) {
      recorder.record(pass, problem);
      recorder.reset();
    }
    pass.end();
    await runInErrorScope(device, () => device.queue.submit([encoder.finish()]));
    const y = await download(device, output, new Float32Array(COUNT * M));
    for (let i = 0; i < COUNT; i++) {
      assertClose(
        y.subarray(i * M, (i + 1) * M),
        expected.map((sum) => sum * (i + 1)),
      );
    }
    recorder.destroy();
  });

  test('reset() before the submit keeps scratch that a later problem outgrew', async () => {
    const k = 2 ** 17; // summed in chunks, through scratch
    const createOnes = (length) => ({ buffer: upload(device, new Float32Array(length).fill(1)) });
    const y = upload(device, new Float32Array(1));
    const small = { w: createOnes(k), m: 1, k, x: createOnes(k), y: { buffer: y }, n: 1 };
    const overlappingRows = { ...createOnes(k + 1024), strideBytes: 4 };
    const large = {
      ...{ w: overlappingRows, m: 1024, k },
      ...{ x: overlappingRows, y: createOnes(2 ** 20), n: 1024 },
    };
    assert.ok(anymul.explain(small).scratchBytes > 0);
    assert.ok(anymul.explain(large).scratchBytes > 2 ** 20);

    const recorder = anymul.createRecorder();
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    recorder.record(pass, small);
    recorder.record(device.createCommandEncoder().beginComputePass(), large); // never submitted
    recorder.reset();
    pass.end();
    await runInErrorScope(device, () => device.queue.submit([encoder.finish()]));
    assert.deepEqual(await download(device, y, new Float32Array(1)), Float32Array.of(k));
    recorder.destroy();
  });

  test('warm() compiles in the background, and then recording compiles nothing', async (t) => {
    const n = 20;
    const w = { buffer: upload(device, new Uint16Array(M * K)), type: 'BF16' };
    const problem = {
      w,
      m: M,
      k: K,
      x: { buffer: upload(device, createRandomValues(n * K)) },
      y: { buffer: output },
      n,
    };
    const [synchronous, asynchronous] = [
      mockMethod(t, device, 'createComputePipeline'),
      mockMethod(t, device, 'createComputePipelineAsync'),
    ];
    await anymul.warm(problem);
    const recorder = anymul.createRecorder();
    const pass = device.createCommandEncoder().beginComputePass();
    for (let tokens = 1; tokens <= n; tokens++) {
      recorder.record(pass, { ...problem, n: tokens });
    }
    assert.ok(asynchronous.callCount() > 0);
    assert.equal(synchronous.callCount(), 0);
  });
});

describe('devices', () => {
  async function getAdoptedTier(describe, rewriteSource = (code) => code) {
    const adapter = await gpu.requestAdapter();
    const callerDevice = await adapter.requestDevice(describe(adapter));
    const createShaderModule = callerDevice.createShaderModule.bind(callerDevice);
    Object.defineProperty(callerDevice, 'createShaderModule', {
      value: ({ code }) => createShaderModule({ code: rewriteSource(code) }),
    });
    const adopted = await Anymul.adopt(callerDevice, { adapter });
    const { bestTier } = adopted.info;
    adopted.destroy();
    await download(callerDevice, upload(callerDevice, x), new Float32Array(K)); // the device is still the caller's
    callerDevice.destroy();
    return bestTier;
  }

  test('matrix units are used only where their features are enabled', async () => {
    assert.equal(await getAdoptedTier(deviceRequirements), 'staged');
    assert.equal(await getAdoptedTier(() => ({})), 'tiled');
  });

  test('matrix units that miscompute, or whose shader is rejected, are left off', async () => {
    const overlapping = (code) => code.replaceAll(', STAGE_STRIDE)', ', STAGE_STRIDE - 1)');
    const invalid = (code) => code.replace('subgroupMatrixLoad', 'unknownFunction');
    assert.equal(await getAdoptedTier(deviceRequirements, overlapping), 'tiled');
    assert.equal(await getAdoptedTier(deviceRequirements, invalid), 'tiled');
  });
});

describe('errors', () => {
  test("the core's checks arrive with their status and message", async () => {
    await assertRejects(() => runOneToken({ n: 2 }), /X ends at byte 512, but its buffer has 256/);
    await assertRejects(() => anymul.createWeights({ ...tensor, k: 33 }), /not a multiple of 32/);
    await assertRejects(
      () => anymul.createWeights({ ...tensor, k: 2 ** 21 }),
      /past the limit/,
      'unsupported',
    );
    const short = { buffer: new Uint16Array(M - 1), type: 'F16' };
    await assertRejects(
      () => runOneToken({ y: short }),
      /Y ends at byte 40, but its buffer has 38/,
    );
  });

  test('no value wraps around or is dropped on its way to the core', async () => {
    for (const n of [-1, 1.5, Number.NaN, 2 ** 32 + 1, '1', null]) {
      await assertRejects(() => runOneToken({ n }), /^problem\.n \(.*\) must be an integer/);
    }
    await assertRejects(() => runOneToken({ n: undefined }), /problem\.n, .* must be given/);
    await assertRejects(
      () => runOneToken({ x: { buffer: x, offsetBytes: 2 ** 32 } }),
      /ends at byte 4294967552/,
    );
    await assertRejects(
      () => runOneToken({ x: { buffer: x, offset: 4 } }),
      /a key of problem\.x \('offset'\) must be one of buffer/,
    );
    await assertRejects(() => runOneToken({ x }), /a key of problem\.x \('0'\)/);
    await assertRejects(
      () => runOneToken({ ending: { activation: 'tanh' } }),
      /one of none, relu, gelu, silu/,
    );
    await assertRejects(() => runOneToken({ batches: [1, 1, 1] }), /at most 2/);
    await assertRejects(
      () => anymul.createWeights({ ...tensor, type: 'Q9' }),
      /type \('Q9'\) must be one of/,
    );
    await assertRejects(
      () => anymul.createWeights({ ...tensor, type: undefined }),
      /must have a type/,
    );
  });

  test('an unknown key is rejected in every object, at any depth', async () => {
    const buffer = upload(device, x);
    const calls = [
      ['maxtier', () => Anymul.open({ gpu, maxtier: 'vector' })],
      ['gpu', () => Anymul.adopt(device, { gpu })],
      ['gated', () => anymul.createWeights(tensor, { gated: tensor })],
      ['gated', () => anymul.weightsSize(tensor, { gated: tensor })],
      ['batch', () => anymul.createWeights({ ...tensor, batch: [1] })],
      ['batch', () => anymul.createWeights(tensor, { gate: { ...tensor, batch: [1] } })],
      ['offset', () => anymul.createWeights(tensor, { memory: { buffer, offset: 256 } })],
      ['activation', () => runOneToken({ activation: 'relu' })],
      ['activaton', () => runOneToken({ ending: { activaton: 'relu' } })],
      ['type', () => runOneToken({ ending: { bias: { buffer, type: 'F16' } } })],
      ['offset', () => runOneToken({ scratch: { buffer, offset: 256 } })],
    ];
    for (const [key, call] of calls) {
      await assertRejects(call, new RegExp(`^a key of \\S+ \\('${key}'\\) must be one of`));
    }
    await assertRejects(() => Anymul.open('vector'), /options \('vector'\) must be an object/);
  });

  test('flags and scales are not coerced', async () => {
    await assertRejects(
      () => runOneToken({ x: { buffer: x, transposed: 'false' } }),
      /true or false/,
    );
    for (const scale of [null, '', 1e-50]) {
      await assertRejects(
        () => runOneToken({ ending: { scale } }),
        /^problem\.ending\.scale \(.*\) must be a number/,
      );
    }
  });

  test('data of the wrong size or kind is rejected', async () => {
    await assertRejects(() => anymul.multiply(weights, x.subarray(1)), /x\.length \(63\)/);
    await assertRejects(() => anymul.multiply(weights, Float64Array.from(x)), /Float32Array/);
    await assertRejects(
      () => anymul.createWeights({ ...tensor, m: M + 1 }),
      /the data \(1360\) must be at least 1428 bytes/,
    );
    await assertRejects(() => anymul.createWeights({ ...tensor, data: [1] }), /data must be/);
    await assertRejects(
      () => anymul.createWeights(tensor, { gate: createRandomQ8(1, K) }),
      /^gate \(Q8_0 1×1×1×64\) must have/,
    );
    await assertRejects(() => decode('Q8_0', new Uint8Array(33)), /whole blocks of 34/);
    const uniform = device.createBuffer({ size: 256, usage: Usage.UNIFORM });
    await assertRejects(() => runOneToken({ x: { buffer: uniform } }), /STORAGE usage/);
    const onHost = { weights, x: { buffer: x }, y: { buffer: new Float32Array(M) }, n: 1 };
    await assertRejects(() => submitFrame(anymul.createRecorder(), [onHost]), /X is on the host/);
  });

  test("WebGPU's own errors reject the call, which leaves the device usable", async () => {
    const destroyed = upload(device, x);
    destroyed.destroy();
    await assertRejects(() => runOneToken({ x: { buffer: destroyed } }), /destroyed/, 'device');
    const buffer = device.createBuffer({ size: anymul.weightsSize(tensor), usage: Usage.STORAGE });
    await assertRejects(
      () => anymul.createWeights(tensor, { memory: { buffer } }),
      /CopyDst/,
      'device',
    );
    assertClose(await runOneToken(), expected);
  });

  test('a pipeline that does not compile fails its own warm() and no other', async (t) => {
    const problem = (type) => ({
      weights,
      x: { buffer: new DataView(x.buffer), type },
      y: { buffer: new Float32Array(M) },
      n: 1,
    });
    const compiling = mockMethod(t, device, 'createComputePipelineAsync');
    compiling.mockImplementation(() => Promise.reject(new Error('too long')));
    await assertRejects(
      () => anymul.warm(problem('BF16')),
      /cannot compile a pipeline: too long/,
      'device',
    );
    await anymul.warm(problem('F32'));
  });

  test("what is destroyed or another device's is rejected", async () => {
    const other = await Anymul.adopt(device);
    const foreign = await other.createWeights(tensor);
    await assertRejects(() => runOneToken({ weights: foreign }), /another device/);
    other.destroy();
    await assertRejects(() => other.multiply(foreign, x), /has been destroyed/);
    foreign.destroy();

    const destroyed = await anymul.createWeights(tensor);
    destroyed.destroy();
    destroyed.destroy();
    await assertRejects(() => runOneToken({ weights: destroyed }), /have been destroyed/);
  });

  test('weights and recorders may be destroyed after their device', async () => {
    const owner = await Anymul.open({ gpu, maxTier: 'vector' });
    const [ownWeights, recorder] = [await owner.createWeights(tensor), owner.createRecorder()];
    const pass = owner.device.createCommandEncoder().beginComputePass();
    const [input, y] = [x, x].map((values) => ({ buffer: upload(owner.device, values) }));
    const record = () => recorder.record(pass, { weights: ownWeights, x: input, y, n: 1 });
    record();
    const uploading = owner.createWeights(tensor);
    owner.destroy();
    await assert.rejects(uploading, AnymulError);
    await assertRejects(record, /has been destroyed/);
    recorder.reset();
    for (const resource of [ownWeights, recorder, owner]) {
      resource.destroy();
    }
  });

  test('every call that needs a lost device rejects', async () => {
    const lostAnymul = await Anymul.open({ gpu });
    const kept = await lostAnymul.createWeights(tensor);
    assertClose(await lostAnymul.multiply(kept, x), expected);
    const y = { buffer: upload(lostAnymul.device, new Float32Array(M)) };
    const onDevice = { weights: kept, x: { buffer: upload(lostAnymul.device, x) }, y, n: 1 };
    lostAnymul.device.destroy();
    await lostAnymul.device.lost;
    await assertRejects(() => lostAnymul.multiply(kept, x), /lost/, 'device');
    await assertRejects(() => lostAnymul.run(onDevice), /lost/, 'device');
    await assertRejects(() => lostAnymul.createWeights(tensor), /lost/, 'device');
    lostAnymul.destroy();
  });

  test('a missing WebGPU is named', async () => {
    await assert.rejects(Anymul.open(), AnymulError);
    await assertRejects(
      () => Anymul.open({ gpu: { requestAdapter: async () => null } }),
      /no adapter/,
      'noDevice',
    );
  });
});
