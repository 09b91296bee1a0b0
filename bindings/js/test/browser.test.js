// The package and the example page in headless Chromium, whose SwiftShader has core WebGPU.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { chromium } from 'playwright-core';
import { anymul_op } from '../dist/src/abi.js';
import { serve } from '../dist/tools/server.js';
import {
  createRandomQ8,
  createTemporaryDirectory,
  createZeroTensor,
  PACKAGE,
  writeGguf,
} from './support.js';

const directory = createTemporaryDirectory();
const { server, origin } = await serve(PACKAGE);
const browser = await chromium.launch({
  executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
  args: ['--enable-unsafe-webgpu', '--use-webgpu-adapter=swiftshader'],
});
after(async () => {
  await browser.close();
  server.close();
});

async function openExample(t, prepare = () => {}) {
  const page = await browser.newPage();
  const errors = [];
  page.setDefaultTimeout(120_000);
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => errors.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  await page.addInitScript(prepare);
  await page.goto(`${origin}/example/index.html`);
  return page;
}

const waitUntilReady = (page) => page.waitForSelector('#controls:enabled');

/** SwiftShader compiles slowly, so these are a few cases of each kind. */
const SLICE = [
  ['hazard/f16-sums-overflow'],
  ['hazard/activations-beyond-f16'],
  ['hazard/codes-read-as-floats', ' vector-'],
  ['hazard/neighbours-share-a-word', ' tiled-'],
  ['hazard/operands-in-one-buffer', ' vector-'],
  ['hazard/larger-than-a-binding', 'weights='],
  ['hazard/assumed-subgroup-size', ' vector-'],
  ['types', 'Q4_K', ' vector-'],
  ['types', 'IQ2_XS', ' tiled-'],
  ['get-rows', 'Q6_K'],
  ['memory', ' tiled-'],
  ...anymul_op.names
    .filter((op) => op !== 'multiply')
    .map((op) => [`${op.replace(/[A-Z]/g, '_$&').toLowerCase()} [`]),
];

test('a slice of the conformance suite passes', async (t) => {
  const page = await openExample(t);
  const reports = await page.evaluate(async (slice) => {
    const { deviceRequirements } = await import('/dist/src/index.js');
    const { Tools } = await import('/dist/tools/module.js');
    const { checkConformance } = await import('/dist/tools/conformance.js');
    const adapter = await navigator.gpu.requestAdapter();
    const tools = await Tools.adopt(await adapter.requestDevice(deviceRequirements(adapter)));
    const all = [];
    for (const only of slice) {
      all.push({ only, ...(await checkConformance(tools, { only, nodeStride: 64 }, () => {})) });
    }
    return all;
  }, SLICE);
  for (const { only, passed, failures } of reports) {
    assert.deepEqual(failures, []);
    assert.notDeepEqual(passed, {}, `no case matches ${only}`);
  }
});

test('the page checks and plots generated weights', async (t) => {
  const page = await openExample(t);
  await page.click('#run');
  await waitUntilReady(page);
  assert.match(await page.textContent('#result'), /^Check passed/);
  assert.ok((await page.locator('#plot circle').count()) >= 3);
  await page.screenshot({ path: join(PACKAGE, 'dist/example/screenshot.png'), fullPage: true });
});

test('the page reads a File of 5 GB, and shows its names as text', async (t) => {
  const name = '<img src=x onerror="console.log(1)">';
  const path = writeGguf(join(directory, 'huge.gguf'), {
    hole: createZeroTensor(310_000, 4096),
    [name]: createRandomQ8(32, 64),
  });
  const page = await openExample(t);
  await waitUntilReady(page);
  await page.setInputFiles('#file', path);
  await page.selectOption('#tensor', { label: `${name}: Q8_0, 32 × 64` });
  await page.click('#run');
  assert.match(await page.textContent('#result:not(:empty)'), /^Check passed/);
  assert.equal(await page.locator('img').count(), 0);
});

test('the page says why a file is rejected, and stays usable', async (t) => {
  const path = join(directory, 'notes.gguf');
  writeFileSync(path, 'These words are no model of anything.');
  const page = await openExample(t);
  await waitUntilReady(page);
  await page.setInputFiles('#file', path);
  assert.match(await page.textContent('#result.failed'), /notes\.gguf/);
  await waitUntilReady(page);
});

test('the page says so when WebGPU is missing', async (t) => {
  const page = await openExample(t, () => delete Navigator.prototype.gpu);
  assert.match(await page.textContent('#result.failed'), /needs WebGPU/);
});
