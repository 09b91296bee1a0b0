// `npm run check`: the conformance suite through the package, on Dawn.
import { parseArgs } from 'node:util';
import type { MatrixConfig } from '../src/features.js';
import { parseNumbers, runCommand } from './command.js';
import { checkConformance, type Report, type Selection } from './conformance.js';
import { describeDevice, openDawn } from './dawn.js';
import { Tools } from './module.js';

const USAGE = `Checks every kernel against the CPU.
  --only TEXT,...   run the cases whose description contains each TEXT
  --shard I/N       run the I-th of N shards, one for each process
  --node-stride N   run only one in N of the cases for graph nodes
  --random COUNT    run random problems instead
  --seed NUMBER     choose other random problems
  --shapes          run a few cases on each matrix shape of the adapter instead
  --core            ask for no optional feature, and for the default limits
  --max-tier TIER   vector, tiled or staged
  --robust          leave Dawn's bounds checks on, which would hide loads past an edge
  --verbose         print each case's description before it runs`;

/** Shows the device one shape at a time, so that the planner has no other to prefer. */
async function checkShapes(
  device: GPUDevice,
  { info }: GPUAdapter,
  selection: Selection,
): Promise<Report[]> {
  const { subgroupMatrixConfigs = [] } = info as { subgroupMatrixConfigs?: MatrixConfig[] };
  const reports = [];
  for (const config of subgroupMatrixConfigs) {
    if (config.componentType === 'f16' && config.resultComponentType === 'f32') {
      const narrowed = new Proxy(info, {
        get: (_, key) => (key === 'subgroupMatrixConfigs' ? [config] : Reflect.get(info, key)),
      });
      const tools = await Tools.adopt(device, { adapter: { info: narrowed } as GPUAdapter });
      console.log(
        `with ${config.M}x${config.N}x${config.K} matrices, tiers up to ${tools.anymul.info.bestTier}`,
      );
      reports.push(await checkConformance(tools, { ...selection, shapeOnly: true }, console.log));
      tools.anymul.destroy();
    }
  }
  return reports;
}

await runCommand(USAGE, async () => {
  const { values } = parseArgs({
    options: {
      only: { type: 'string' },
      shard: { type: 'string', default: '1/1' },
      'node-stride': { type: 'string', default: '1' },
      random: { type: 'string' },
      seed: { type: 'string', default: '1' },
      shapes: { type: 'boolean' },
      core: { type: 'boolean' },
      'max-tier': { type: 'string' },
      robust: { type: 'boolean', default: false },
      verbose: { type: 'boolean' },
    },
  });
  const [shardIndex = 1, shardCount = 0] = parseNumbers('--shard', values.shard, '/');
  if (shardIndex > shardCount) {
    throw new Error('--shard takes I/N, such as 1/4');
  }
  const selection: Selection = {
    only: values.only?.split(','),
    shard: [shardIndex, shardCount],
    random: values.random ? parseNumbers('--random', values.random)[0] : 0,
    seed: parseNumbers('--seed', values.seed)[0],
    nodeStride: parseNumbers('--node-stride', values['node-stride'])[0],
    verbose: values.verbose,
  };
  const start = performance.now();
  const { tools, adapter } = await openDawn({
    isRobust: values.robust,
    isCore: values.core,
    maxTier: values['max-tier'],
  });
  console.log(describeDevice(tools.anymul, values.robust));
  const reports = values.shapes
    ? await checkShapes(tools.anymul.device, adapter, selection)
    : [await checkConformance(tools, selection, console.log)];

  const passed = reports.flatMap((report) => Object.entries(report.passed));
  const failed = reports.flatMap((report) => report.failures).length;
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const tiers = passed.map(([tier, count]) => `${count} ${tier}`).join(', ') || 'none';
  console.log(`\npassed: ${tiers}; failed: ${failed}; in ${seconds} s`);
  if (failed || (!passed.length && shardCount === 1)) {
    throw new Error(failed ? `${failed} cases failed` : 'there is no case to check');
  }
});
