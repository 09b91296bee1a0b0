// `npm run bench`: the CSV of `anymul bench --csv`, measured through the package on Dawn.
import { parseArgs } from 'node:util';
import { anymul_type } from '../src/abi.js';
import type { AnymulError, Type } from '../src/index.js';
import { chain_result } from './abi.js';
import { parseNumbers, runCommand } from './command.js';
import { type Shape, timeCosts } from './costs.js';
import { describeDevice, openDawn } from './dawn.js';
import type { ForcedKernel, Tools } from './module.js';

const USAGE = `Measures the speed of multiplications, and prints CSV. A LIST has commas.
  --grid            six types, the three shapes of an 8B model, and n from 1 to 512
  --costs           the wall time to a first result, to warm, to record, and to multiply arrays
  --type LIST       the types of W, such as Q4_K,F16
  --m, --k LIST     the rows of W, and the values in each
  --n LIST          the tokens
  --max-tier TIER   vector, tiled or staged; tiled leaves the matrix units out
  --robust          leave Dawn's bounds checks on
  --browser         as a browser's default: bounds checks on, and no experimental features
  --csv             accepted as by anymul bench; the output is always CSV
  --kernels LIST    time each of these kernels instead of the planner's choice
  --splits LIST     with each of these counts of workgroups that share k`;

const COLUMNS =
  'backend,suite,operation,type,m,k,n,matrices,products,us,gb_per_s,tflop_per_s,kernel';

const SUITES = {
  quick: { type: 'Q4_K', n: '1,16,512', sizes: [{ m: '4096', k: '4096' }] },
  grid: {
    type: 'F16,Q4_0,Q8_0,Q4_K,Q5_K,Q6_K',
    n: '1,4,8,16,32,64,128,512',
    sizes: [
      { m: '4096,14336', k: '4096' },
      { m: '4096', k: '14336' },
    ],
  },
};

function parseOptions() {
  const list = { type: 'string' } as const;
  const flag = { type: 'boolean', default: false } as const;
  const lists = { type: list, m: list, k: list, n: list, kernels: list, splits: list };
  const { values } = parseArgs({
    options: {
      ...lists,
      'max-tier': list,
      grid: flag,
      costs: flag,
      robust: flag,
      browser: flag,
      csv: flag,
    },
  });
  if (values.splits && !values.kernels) {
    throw new Error('--splits needs --kernels');
  }
  return values;
}

type Options = ReturnType<typeof parseOptions>;

/** A list that is given replaces the suite's own. */
function listShapes(suite: (typeof SUITES)['grid'], options: Options): Shape[] {
  const shapes = new Map<string, Shape>();
  for (const type of (options.type ?? suite.type).toUpperCase().split(',') as Type[]) {
    for (const sizes of suite.sizes) {
      for (const m of parseNumbers('--m', options.m ?? sizes.m)) {
        for (const k of parseNumbers('--k', options.k ?? sizes.k)) {
          shapes.set(`${type} ${m} ${k}`, { type, m, k });
        }
      }
    }
  }
  return [...shapes.values()];
}

function listKernels(tools: Tools, { kernels, splits = '1' }: Options): ForcedKernel[] {
  const forced = kernels?.split(',').flatMap((name) => {
    try {
      tools.forceKernel({ name });
    } catch (error) {
      if ((error as AnymulError).status !== 'unsupported') {
        throw error;
      }
      console.error(`anymul: ${(error as Error).message}, and is omitted`);
      return [];
    }
    return parseNumbers('--splits', splits).map((count) => ({ name, splits: count }));
  });
  return forced ?? [{}];
}

/** Compiles ahead of the timing, since the GPU lowers its clocks during a pause. */
async function createFixture(
  tools: Tools,
  { type, m, k }: Shape,
  maxN: number,
  kernels: ForcedKernel[],
): Promise<void> {
  const { core, address } = tools;
  const number = anymul_type.getNumber(type, 'type');
  await tools.anymul.backend.compile(() => {
    core.call((error) => core.c.anymul_tools_create_fixture(address, number, m, k, maxN, error));
    for (const kernel of kernels) {
      tools.forceKernel(kernel);
      core.call((error) => core.c.anymul_tools_warm_fixture(address, error));
    }
  });
}

async function measureRow(tools: Tools, { type, m, k }: Shape, n: number): Promise<unknown[]> {
  const { seconds, transferredBytes, flops, plan } = await tools.getResult(
    chain_result,
    (result, error) => tools.core.c.anymul_tools_time_fixture(tools.address, n, result, error),
  );
  const rates = [transferredBytes / 1e9, flops / 1e12].map((amount) =>
    Number((amount / seconds).toPrecision(5)),
  );
  return ['plain', type, m, k, n, 1, 1, (seconds * 1e6).toFixed(2), ...rates, plan.kernel];
}

async function printCosts(
  tools: Tools,
  shapes: Shape[],
  tokenCounts: number[],
  openingSeconds: number,
): Promise<void> {
  console.log(COLUMNS);
  for (const shape of shapes) {
    for await (const { operation, n, seconds } of timeCosts(tools, shape, tokenCounts)) {
      const us = (seconds + (operation === 'start' ? openingSeconds : 0)) * 1e6;
      const { type, m, k } = shape;
      console.log(`webgpu-js,costs,${[operation, type, m, k, n]},1,1,${us.toFixed(2)},,,`);
    }
  }
}

await runCommand(USAGE, async () => {
  const options = parseOptions();
  const name = options.grid ? 'grid' : 'quick';
  const shapes = listShapes(SUITES[name], options);
  const tokenCounts = parseNumbers('--n', options.n ?? SUITES[name].n);
  const maxN = Math.max(...tokenCounts);

  const start = performance.now();
  const { tools } = await openDawn({
    isRobust: options.robust,
    isBrowser: options.browser,
    hasTimestamps: true,
    maxTier: options['max-tier'],
  });
  console.error(`anymul: ${describeDevice(tools.anymul, options.robust || options.browser)}`);
  if (options.costs) {
    return printCosts(tools, shapes, tokenCounts, (performance.now() - start) / 1000);
  }
  const kernels = listKernels(tools, options);
  console.log(options.kernels ? `${COLUMNS},splits` : COLUMNS);
  for (const shape of shapes) {
    await createFixture(tools, shape, maxN, kernels);
    for (const n of tokenCounts) {
      for (const kernel of kernels) {
        tools.forceKernel(kernel);
        const row = ['webgpu-js', name, ...(await measureRow(tools, shape, n))];
        console.log((options.kernels ? [...row, kernel.splits] : row).join());
      }
    }
  }
});
