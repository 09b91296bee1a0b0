// The tarball as a user gets it: installed outside the checkout, and running the manual's code.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import {
  assertClose,
  computeProduct,
  createRandomQ8,
  createTemporaryDirectory,
  PACKAGE,
  writeGguf,
} from './support.js';

const project = createTemporaryDirectory();
const read = (path) => readFileSync(join(PACKAGE, path), 'utf8');
const run = (program, ...args) => execFileSync(program, args, { cwd: project, encoding: 'utf8' });

const [tarball] = Object.values(JSON.parse(run('npm', 'pack', '--json', PACKAGE)));
writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
run('npm', 'install', '--offline', '--no-audit', tarball.filename);
symlinkSync(join(PACKAGE, 'node_modules/webgpu'), join(project, 'node_modules/webgpu'));

test('its code takes under 200 KB gzipped', (t) => {
  const paths = tarball.files.map(({ path }) => path).filter((path) => /\.(js|wasm)$/.test(path));
  const { length } = gzipSync(
    Buffer.concat(paths.map((path) => readFileSync(join(PACKAGE, path)))),
  );
  t.diagnostic(`${length} bytes; the tarball has ${tarball.size}`);
  assert.ok(paths.includes('dist/src/anymul.wasm') && length < 200_000);
});

test("its version is the library's", () => {
  assert.ok(read('../../include/anymul/anymul.h').includes(`ANYMUL_VERSION "${tarball.version}"`));
});

test("the manual's examples give the right answers", () => {
  const [K, HIDDEN] = [64, 96];
  const [up, gate, down] = [
    createRandomQ8(HIDDEN, K),
    createRandomQ8(HIDDEN, K),
    createRandomQ8(K, HIDDEN),
  ];
  writeGguf(
    join(project, 'model.gguf'),
    {
      'blk.0.ffn_up.weight': up,
      'blk.0.ffn_gate.weight': gate,
      'blk.0.ffn_down.weight': down,
    },
    { metadata: { 'llama.attention.layer_norm_rms_epsilon': ['Float32', 1e-5] } },
  );
  const x = new Float32Array(K).fill(1);
  const upProduct = computeProduct(x, up.values, K);
  const hidden = computeProduct(x, gate.values, K).map(
    (v, i) => (v / (1 + Math.exp(-v))) * upProduct[i],
  );
  const output = computeProduct(hidden, down.values, HIDDEN);
  // The norm of ones is ones, and the graph adds the residual.
  const expected = [upProduct, output, output.map((value) => value + 1)];

  const examples = [...read('../../docs/javascript.md').matchAll(/```js\n(.*?)```/gs)];
  assert.equal(examples.length, expected.length);
  for (const [i, [, code]] of examples.entries()) {
    writeFileSync(join(project, 'example.js'), code);
    assertClose(run(process.execPath, 'example.js').split(' ').map(Number), expected[i]);
  }
});

test('its declarations accept a right program and reject a wrong one', () => {
  writeFileSync(
    join(project, 'typed.ts'),
    `import { Anymul, Model, TemporaryBuffer } from 'anymul';
    const anymul = await Anymul.open();
    const weights = await anymul.createWeights((await Model.open(new Blob())).tensor('name'));
    const y = { buffer: await anymul.multiply(weights, new Float32Array(weights.k)) };
    await anymul.run({ weights, x: { ...y, type: 'BF16' }, y, n: 1 });
    // @ts-expect-error
    await anymul.run({ weights, x: { ...y, type: 'F17' }, y, n: 1 });
    const view = { buffer: new TemporaryBuffer(0), sizes: [4] };
    await anymul.createGraph([{ op: 'norm', kind: 'l2', x: view, y: view, epsilon: 1 }]);
    // @ts-expect-error
    await anymul.createGraph([{ op: 'norm', kind: 'silu', x: view, y: view }]);
    // @ts-expect-error
    await anymul.createGraph([{ op: 'copy', x: view, y: view, epsilon: 1 }]);`,
  );
  const tsc = join(PACKAGE, 'node_modules/.bin/tsc');
  assert.equal(run(tsc, '--noEmit', '--strict', '--module', 'nodenext', 'typed.ts'), '');
});
