// Times the calls around the kernel, by the wall clock, as `anymul bench --suite costs` does.
import { createStorageBuffer, upload } from '../src/gpu.js';
import type { Anymul, Problem, Type } from '../src/index.js';
import type { Tools } from './module.js';

const TIMED_RUNS = 5;
/** About as many multiplications as one pass through a model has. */
const RECORDED_PROBLEMS = 256;

export interface Shape {
  type: Type;
  m: number;
  k: number;
}

export interface Cost {
  operation: 'start' | 'warm' | 'record' | 'host';
  n: number;
  seconds: number;
}

async function measureSeconds(step: () => unknown): Promise<number> {
  const start = performance.now();
  await step();
  return (performance.now() - start) / 1000;
}

async function measureMedian(time: () => Promise<number>): Promise<number> {
  const times = [];
  for (let run = 0; run < TIMED_RUNS; run++) {
    times.push(await time());
  }
  return times.sort((a, b) => a - b)[TIMED_RUNS >> 1] ?? 0;
}

/** Each frame repeats the last, as an engine's do. None is submitted. */
async function timeRecording(anymul: Anymul, problem: Problem<GPUBuffer>): Promise<number> {
  const recorder = anymul.createRecorder();

  const seconds = await measureMedian(() => {
    const pass = anymul.device.createCommandEncoder().beginComputePass();
    recorder.reset();
    return measureSeconds(() => {
      for (let i = 0; i < RECORDED_PROBLEMS; i++) {
        recorder.record(pass, problem);
      }
    });
  });
  recorder.destroy();
  return seconds / RECORDED_PROBLEMS;
}

/** The first result leaves out opening the device, which the caller has timed. */
export async function* timeCosts(
  tools: Tools,
  shape: Shape,
  tokenCounts: number[],
): AsyncGenerator<Cost> {
  const { anymul } = tools;
  const maxN = Math.max(...tokenCounts);
  const data = tools.sampleBlocks(shape.type, shape.m * shape.k);
  const x = new Float32Array(tools.sampleBlocks('F32', maxN * shape.k).buffer);
  const start = performance.now();
  const weights = await anymul.createWeights({ ...shape, data });
  const multiply = (n: number) => anymul.multiply(weights, x.subarray(0, n * shape.k));
  await multiply(1);
  yield { operation: 'start', n: 1, seconds: (performance.now() - start) / 1000 };

  const input = upload(anymul.device, x);
  const output = createStorageBuffer(anymul.device, maxN * shape.m * x.BYTES_PER_ELEMENT);
  const problem = { weights, x: { buffer: input }, y: { buffer: output }, n: maxN };
  const warming = await measureSeconds(() => anymul.warm(problem));
  yield { operation: 'warm', n: maxN, seconds: warming };
  for (const n of tokenCounts) {
    yield { operation: 'record', n, seconds: await timeRecording(anymul, { ...problem, n }) };
    yield {
      operation: 'host',
      n,
      seconds: await measureMedian(() => measureSeconds(() => multiply(n))),
    };
  }
  for (const resource of [input, output, weights]) {
    resource.destroy();
  }
}
