// Times ONNX Runtime's WebGPU provider on the plain Q4_0 cases in a CSV from `anymul bench`.
// A node's time is the difference between a long chain and a short one, which cancels the copies.
import { readFileSync } from 'node:fs';
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { createChainModel } from './model.js';

/** @typedef {import('./model.js').Arithmetic} Arithmetic */

const USAGE = 'usage: node peer.js f32|int8|f16 < anymul.csv > onnx.csv';
const CASE_COLUMNS = 'backend,suite,operation,type,m,k,n,matrices,products';
const [SHORT_CHAIN, LONG_CHAIN] = [12, 108];
const WARM_UP_MS = 300;
const TIMED_RUN_COUNT = 5;

/** The cases' lines without their back end, and their n, by shape. @param {string[]} lines */
function groupCases(lines) {
  /** @type {Map<string, {m: number, k: number, cases: {fields: string[], n: number}[]}>} */
  const groups = new Map();
  for (const line of lines) {
    const fields = line.split(',').slice(1, CASE_COLUMNS.split(',').length);
    const [m = 0, k = 0, n = 0] = fields.slice(3).map(Number);
    if (fields[1] === 'plain' && fields[2] === 'Q4_0' && m % 32 === 0) {
      const group = groups.get(`${m} ${k}`) ?? { m, k, cases: [] };
      group.cases.push({ fields, n });
      groups.set(`${m} ${k}`, group);
    }
  }
  return groups.values();
}

/** The median, in ms. @param {InferenceSession} session @param {Tensor} x */
async function timeSession(session, x) {
  await session.run({ x }); // the first run compiles
  for (const end = performance.now() + WARM_UP_MS; performance.now() < end; ) {
    await session.run({ x });
  }
  const times = [];
  for (let run = 0; run < TIMED_RUN_COUNT; run++) {
    const start = performance.now();
    await session.run({ x });
    times.push(performance.now() - start);
  }
  return Number(times.sort((a, b) => a - b)[TIMED_RUN_COUNT >> 1]);
}

/** @param {number} m @param {number} k @param {number} length @param {Arithmetic} arithmetic */
function openChain(m, k, length, arithmetic) {
  return InferenceSession.create(createChainModel(m, k, length, arithmetic), {
    executionProviders: ['webgpu'],
    extra: { session: { disable_cpu_ep_fallback: '1' } },
  });
}

const arithmetic = process.argv[2];
if (arithmetic !== 'f32' && arithmetic !== 'int8' && arithmetic !== 'f16') {
  console.error(USAGE);
  process.exit(1);
}
const [heading, ...lines] = readFileSync(0, 'utf8').split(/\r?\n/);
if (!heading?.startsWith(CASE_COLUMNS)) {
  console.error('the input is not a CSV from `anymul bench`');
  process.exit(1);
}

console.log(`${CASE_COLUMNS},us`);
for (const { m, k, cases } of groupCases(lines)) {
  const short = await openChain(m, k, SHORT_CHAIN, arithmetic);
  const long = await openChain(m, k, LONG_CHAIN, arithmetic);
  for (const { fields, n } of cases) {
    const x = new Tensor(
      new Float32Array(n * k).map(() => 2 * Math.random() - 1),
      [n, k],
    );
    const ms = (await timeSession(long, x)) - (await timeSession(short, x));
    const us = (1000 * ms) / (LONG_CHAIN - SHORT_CHAIN);
    if (us > 0) {
      console.log([`onnxruntime-${arithmetic}`, ...fields, us.toFixed(2)].join(','));
    } else {
      console.error(`skipped ${fields}: the measured time (${us} µs) must be positive`);
    }
  }
  await Promise.all([short.release(), long.release()]);
}
