// Opens a device on Dawn in Node.
import { create } from 'webgpu';
import { type Anymul, deviceRequirements, type Tier } from '../src/index.js';
import { Tools } from './module.js';

/** These three expose subgroup matrices. */
const TOGGLES = ['allow_unsafe_apis', 'vulkan_enable_f16_on_nvidia', 'use_vulkan_memory_model'];

/** Dawn's instance has to outlive its devices. */
const instances: GPU[] = [];

export function createGpu({ isRobust = true, isBrowser = false }: DawnOptions = {}): GPU {
  const toggles = isRobust ? TOGGLES : [...TOGGLES, 'disable_robustness'];
  const gpu = create([
    ...(isBrowser ? [] : [`enable-dawn-features=${toggles}`]),
    'disable-dawn-features=timestamp_quantization',
  ]);
  instances.push(gpu);
  return gpu;
}

export interface DawnOptions {
  isRobust?: boolean;
  /** As a browser opens it: with bounds checks, and without experimental features. */
  isBrowser?: boolean;
  /** No optional feature, and the default limits. */
  isCore?: boolean;
  hasTimestamps?: boolean;
  maxTier?: string;
}

export async function openDawn(
  options: DawnOptions = {},
): Promise<{ tools: Tools; adapter: GPUAdapter }> {
  const gpu = createGpu(options);
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) {
    throw new Error('Dawn finds no adapter');
  }
  const requirements = deviceRequirements(adapter);
  if (options.hasTimestamps) {
    requirements.requiredFeatures.push('timestamp-query');
  }
  const device = await adapter.requestDevice(options.isCore ? {} : requirements);
  const tools = await Tools.adopt(device, { adapter, maxTier: options.maxTier as Tier });
  if (options.hasTimestamps) {
    tools.enableTimestamps();
  }
  return { tools, adapter };
}

export function describeDevice({ info }: Anymul, isRobust: boolean): string {
  const robustness = isRobust ? 'on' : 'off';
  return `${info.name} (${info.driver}), tiers up to ${info.bestTier}, robustness ${robustness}`;
}
