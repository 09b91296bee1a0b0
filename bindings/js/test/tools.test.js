// The conformance suite and the benchmark, as the commands that users run on Dawn.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { PACKAGE } from './support.js';

function runTool(name, commandLine) {
  const script = join(PACKAGE, `dist/tools/${name}.js`);
  const running = promisify(execFile)(process.execPath, [script, ...commandLine.split(' ')]);
  return running.catch((error) => {
    throw new Error(error.stdout + error.stderr);
  });
}

// The native tests run the whole suite on the same WGSL, except for the staged tier.
describe('conformance', { concurrency: 2 }, () => {
  for (const [name, options, tiers] of [
    ['a sample of the suite passes', '--shard 1/7 --node-stride 7', 'vector tiled staged node'],
    ['the edges of every staged kernel pass', '--only edges,staged', 'staged'],
  ]) {
    test(name, async (t) => {
      const summary = (await runTool('check', options)).stdout.trim().split('\n').at(-1);
      t.diagnostic(summary);
      for (const tier of tiers.split(' ')) {
        assert.match(summary, new RegExp(`\\d+ ${tier}.*failed: 0;`));
      }
    });
  }
});

test('the edges pass on core WebGPU with the default limits', async () => {
  const { stdout: report } = await runTool('check', '--core --robust --only edges,Q4_0');
  assert.match(report, /tiers up to tiled.*passed: \d+ vector, \d+ tiled; failed: 0;/s);
});

test('checking nothing is a failure', async () => {
  await assert.rejects(runTool('check', '--core --only no-such-case'), /there is no case to check/);
  await assert.rejects(runTool('check', '--shard 3/2'), /--shard takes I\/N/);
});

describe('the benchmark', () => {
  async function runBenchmark(options) {
    const { stdout: csv } = await runTool(
      'bench',
      `--max-tier tiled --type q4_0 --m 32 --k 64 ${options}`,
    );
    const [columns, ...rows] = csv
      .trim()
      .split('\n')
      .map((line) => line.split(','));
    return rows.map((row) => Object.fromEntries(row.map((cell, i) => [columns[i], cell])));
  }

  test("prints the command's columns, with a row for each cell", async () => {
    const readSource = (name) => readFileSync(join(PACKAGE, '../../tools', name), 'utf8');
    const [, first] = readSource('bench/cases.h').match(/CASE_COLUMNS "(.*)"/);
    const [, rest] = readSource('cli/bench.c').match(/CASE_COLUMNS "(,us.*)"/);
    const rows = await runBenchmark('--n 1,2');
    assert.equal(Object.keys(rows[0]).join(), first + rest);
    assert.deepEqual(
      rows.map(({ type, m, k, n }) => [type, m, k, n].join()),
      ['Q4_0,32,64,1', 'Q4_0,32,64,2'],
    );
    assert.ok(rows.every(({ us }) => us > 0));
  });

  test('has a row for each cost around the kernel', async () => {
    const rows = await runBenchmark('--costs --n 1,2');
    assert.deepEqual(
      rows.map(({ operation, n }) => `${operation} ${n}`),
      ['start 1', 'warm 2', 'record 1', 'host 1', 'record 2', 'host 2'],
    );
    assert.ok(rows.every(({ us }) => us > 0));
  });

  test('--browser has bounds checks and no experimental matrix units', async () => {
    const options = '--csv --type q4_0 --m 32 --k 64 --n 1';
    const [browser, unsafe] = [
      await runTool('bench', `--browser ${options}`),
      await runTool('bench', options),
    ];
    assert.match(browser.stderr, /tiers up to tiled, robustness on/);
    assert.match(unsafe.stderr, /tiers up to staged, robustness off/);
  });

  test('times the kernels that it is given', async () => {
    const kernel = 'vector-1x1x2-16x1-d1-raw';
    const rows = await runBenchmark(`--n 1 --kernels ${kernel} --splits 1,2`);
    assert.deepEqual(
      rows.map((row) => `${row.kernel} ${row.splits}`),
      [`${kernel} 1`, `${kernel} 2`],
    );
    await assert.rejects(runBenchmark('--kernels fast'), /'fast' is not the name of a kernel/);
  });
});
