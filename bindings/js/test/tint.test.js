// Tint accepts the shaders that the planner would choose on GPUs that a test machine lacks, whose
// tiles and matrix shapes differ from lavapipe's. They are parsed and checked, but not run.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { anymul_type } from '../dist/src/abi.js';
import { listCases, planNodeCase } from '../dist/tools/conformance.js';
import { openDawn } from '../dist/tools/dawn.js';

const DEVICES = {
  'a discrete GPU': {
    kind: 'discrete',
    maxSharedBytes: 49152,
    staged: { rows: 16, tokens: 8, k: 16 },
  },
  'a GPU with square matrices': {
    kind: 'other',
    maxSharedBytes: 32768,
    staged: { rows: 16, tokens: 16, k: 16 },
  },
};
const [M, K] = [16, 256];

const { tools } = await openDawn();
const { anymul } = tools;
Object.defineProperty(anymul.device, 'createComputePipelineAsync', { value: async () => ({}) });
after(() => anymul.device.destroy());

const createOperand = (fields) => ({
  buffer: new DataView(new ArrayBuffer(16 * M * K)),
  ...fields,
});
const describeView = (fields) => ({ w: createOperand(fields), m: M, k: K });
const experts = {
  ...describeView({ type: 'F16' }),
  operation: 'multiplyExperts',
  ids: createOperand(),
  slots: 2,
};

/** Pairs of a problem's fields and what to force beside the kernel. */
const FORMS = [
  [
    {
      ...describeView({ type: 'F32' }),
      x: createOperand({ type: 'F16' }),
      y: createOperand({ type: 'F16' }),
    },
  ],
  [
    {
      ...describeView({ type: 'BF16', transposed: true }),
      x: createOperand({ type: 'BF16', offsetBytes: 2 }),
    },
  ],
  [{ ...describeView({ type: 'F16' }), k: 72, batches: [2], ending: { activation: 'gelu' } }],
  [describeView({ type: 'Q4_0' }), { splits: 2 }],
  [describeView({ type: 'Q8_0' })],
  [experts],
  [experts, { isSorted: true }],
];
const packed = await Promise.all(
  anymul_type.names
    .filter((type) => !/^I\d/.test(type))
    .map((type) =>
      anymul.createWeights({ type, m: M, k: K, data: tools.sampleBlocks(type, M * K) }),
    ),
);

for (const [name, profile] of Object.entries(DEVICES)) {
  test(`every kernel of ${name} compiles, for each type and form of problem`, async (t) => {
    tools.emulateDevice({ subgroupSize: 32, ...profile });
    const kernels = tools.listKernels();
    assert.ok(kernels.some((kernel) => kernel.startsWith('staged-')));
    for (const kernel of kernels) {
      for (const [fields, choice] of [...FORMS, ...packed.map((weights) => [{ weights }])]) {
        tools.forceKernel({ name: kernel, ...choice });
        await anymul.warm({ x: createOperand(), y: createOperand(), n: 1, ...fields });
      }
    }
    t.diagnostic(`${anymul.backend.pipelines.length} shaders so far`);
  });

  test(`the shaders of every node case compile for ${name}`, async (t) => {
    tools.emulateDevice({ subgroupSize: 32, ...profile });
    tools.forceKernel({});
    const cases = listCases(tools, {}).filter(({ isNode }) => isNode);
    assert.ok(cases.length > 0);
    const failures = [];
    for (const each of cases) {
      await planNodeCase(tools, each).catch(({ message }) =>
        failures.push(`${each.description}\n${message}`),
      );
    }
    assert.deepEqual(failures, []);
    t.diagnostic(`${cases.length} cases, ${anymul.backend.pipelines.length} shaders so far`);
  });
}
