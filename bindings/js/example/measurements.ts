// What the page does with the library: it generates weights, checks results, and measures speed.
import { type Anymul, decode, type ModelTensor, type Weights } from '../src/index.js';

const CHECKED_ROWS = 64;
const CHAIN_SECONDS = 0.05;

export interface Speed {
  n: number;
  seconds: number;
  gigaflops: number;
  tier: string;
}

function createRandomValues(count: number): Float32Array {
  return Float32Array.from({ length: count }, () => 2 * Math.random() - 1);
}

/** A Q4_0 block is an f16 scale, here 1/16, and 32 codes of 4 bits. */
export function generateTensor(side: number): ModelTensor {
  const bytes = new Uint8Array(((side * side) / 32) * 18).map((_, i) =>
    i % 18 < 2 ? (i % 2) * 0x2c : 256 * Math.random(),
  );
  const read = async (offset: number, length: number) => bytes.subarray(offset, offset + length);
  return { type: 'Q4_0', m: side, k: side, data: { size: bytes.length, read } };
}

/** The worst relative error of a token's results against float64, over a range of W's rows. */
export async function measureError(
  anymul: Anymul,
  tensor: ModelTensor,
  weights: Weights,
  n: number,
): Promise<number> {
  const { type, m, k, batches = [], data } = tensor;
  const rowBytes = data.size / batches.reduce((rows, count) => rows * count, m);
  const rows = Math.min(m, CHECKED_ROWS);
  const first = Math.floor(Math.random() * (m - rows + 1));
  const w = await decode(type, await data.read(first * rowBytes, rows * rowBytes));
  const x = createRandomValues(n * k);
  const y = await anymul.multiply(weights, x);

  const errors = Array.from({ length: n }, (_, token) => {
    const tokenRow = x.subarray(token * k, (token + 1) * k);
    const exact = Array.from({ length: rows }, (_, row) =>
      tokenRow.reduce((sum, value, i) => sum + value * (w[row * k + i] ?? 0), 0),
    );
    const error = Math.hypot(...exact.map((sum, row) => sum - (y[token * m + first + row] ?? 0)));
    return error === 0 ? 0 : error / Math.hypot(...exact);
  });
  return Math.max(...errors);
}

/** Records ever longer chains of multiplications, as an engine would, until one is long enough. */
export async function measureSpeed(anymul: Anymul, weights: Weights, n: number): Promise<Speed> {
  const { device } = anymul;
  const { m, k } = weights;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST;
  const x = device.createBuffer({ size: 4 * n * k, usage });
  const y = device.createBuffer({ size: 4 * n * m, usage });
  const problem = { weights, x: { buffer: x }, y: { buffer: y }, n };
  const recorder = anymul.createRecorder();

  async function timeChain(length: number): Promise<number> {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (let i = 0; i < length; i++) {
      recorder.record(pass, problem);
    }
    pass.end();
    const start = performance.now();
    device.queue.submit([encoder.finish()]);
    recorder.reset();
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / 1000;
  }

  try {
    device.queue.writeBuffer(x, 0, createRandomValues(n * k));
    await anymul.warm(problem);
    await timeChain(1);
    for (let length = 1; ; length *= 2) {
      const seconds = (await timeChain(length)) / length;
      if (seconds * length >= CHAIN_SECONDS) {
        const { tier } = anymul.explain(problem);
        return { n, seconds, gigaflops: (2 * m * k * n) / seconds / 1e9, tier };
      }
    }
  } finally {
    for (const resource of [recorder, x, y]) {
      resource.destroy();
    }
  }
}
