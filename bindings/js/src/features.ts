// What to ask of an adapter, and what the planner is told of the device that results.
import { type device_properties, type matrix_unit, wgsl_limits } from './abi.js';
import type { Written } from './codecs.js';

const MATRIX_FEATURES = [
  'shader-f16',
  'subgroups',
  'chromium-experimental-subgroup-matrix',
] as GPUFeatureName[];

const LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxComputeInvocationsPerWorkgroup',
  'maxComputeWorkgroupSizeX',
  'maxComputeWorkgroupStorageSize',
] as const;

const MAX_BINDINGS = 16;
const MAX_MATRIX_SHAPES = 8;

/** Not yet part of WebGPU's standard. */
export interface MatrixConfig {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

export interface Requirements {
  requiredFeatures: GPUFeatureName[];
  requiredLimits: Record<string, number>;
}

/** What anymul would use on an adapter. Pass it to `requestDevice()`, or merge it with your own. */
export function deviceRequirements(adapter: GPUAdapter): Requirements {
  const hasMatrices = MATRIX_FEATURES.every((feature) => adapter.features.has(feature));
  return {
    requiredFeatures: hasMatrices ? [...MATRIX_FEATURES] : [],
    requiredLimits: {
      ...Object.fromEntries(LIMITS.map((limit) => [limit, adapter.limits[limit]])),
      maxStorageBuffersPerShaderStage: Math.min(
        adapter.limits.maxStorageBuffersPerShaderStage,
        MAX_BINDINGS,
      ),
    },
  };
}

/** The shapes that the staged tier could use: f16 into f32, with subgroups of one size. */
function listMatrixShapes(device: GPUDevice, info: GPUAdapterInfo): Written<typeof matrix_unit>[] {
  const isUsable =
    MATRIX_FEATURES.every((feature) => device.features.has(feature)) &&
    info.subgroupMinSize === info.subgroupMaxSize;
  const { subgroupMatrixConfigs = [] } = info as { subgroupMatrixConfigs?: MatrixConfig[] };
  return [...(isUsable ? subgroupMatrixConfigs : [])]
    .filter((config) => config.componentType === 'f16' && config.resultComponentType === 'f32')
    .map(({ M, N, K }) => ({ rows: M, tokens: N, k: K }));
}

/** WebGPU does not say whether a GPU is discrete, but NVIDIA's nearly all are. */
function getDeviceKind(info: GPUAdapterInfo): 'software' | 'discrete' | 'other' {
  return info.isFallbackAdapter ? 'software' : info.vendor === 'nvidia' ? 'discrete' : 'other';
}

/** @internal */
export function getDeviceProperties(
  device: GPUDevice,
  info: GPUAdapterInfo,
): Written<typeof device_properties> {
  const shapes = listMatrixShapes(device, info).slice(0, MAX_MATRIX_SHAPES);
  return {
    info: {
      name: info.device || `${info.vendor} ${info.architecture}`,
      driver: info.description,
      kind: getDeviceKind(info),
      subgroupSize: info.subgroupMaxSize,
      maxBufferBytes: device.limits.maxBufferSize,
    },
    shapes,
    shapeCount: shapes.length,
  };
}

/** @internal */
export function getDeviceLimits({ limits }: GPUDevice): Written<typeof wgsl_limits> {
  const names = Object.keys(wgsl_limits.fields) as (keyof typeof wgsl_limits.fields)[];
  return Object.fromEntries(names.map((name) => [name, Math.min(limits[name], 2 ** 32 - 1)]));
}
