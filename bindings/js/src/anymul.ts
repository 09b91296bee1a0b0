import * as abi from './abi.js';
import { Backend } from './backend.js';
import { checkKeys, pointer, u64 } from './codecs.js';
import { type Core, createCore } from './core.js';
import { AnymulError, requireArgument } from './error.js';
import { deviceRequirements, getDeviceLimits, getDeviceProperties } from './features.js';
import { runInErrorScope, watchDeviceLoss } from './gpu.js';
import { Graph, type GraphOptions, putGraphDesc } from './graph.js';
import type { GraphNode } from './nodes.js';
import { checkOperandClasses, describeProblem } from './problem.js';
import { Recorder } from './recorder.js';
import type { DeviceInfo, Plan, Problem, Tensor, Tier } from './types.js';
import { describeWeights, Weights, type WeightsOptions } from './weights.js';

export interface OpenOptions {
  /** `navigator.gpu` by default. In Node, pass what `create()` of the `webgpu` package returns. */
  gpu?: GPU;
  /** A cap, for tests and diagnosis. */
  maxTier?: Tier;
}

export interface AdoptOptions {
  /** The device's adapter. In Node, matrix units stay off without it, as only it lists them. */
  adapter?: GPUAdapter;
  /** A cap, for tests and diagnosis. */
  maxTier?: Tier;
}

/** Multiplies on one GPUDevice: Y = X · Wᵀ, where W has m rows of k values and X has n. */
export class Anymul {
  readonly device: GPUDevice;
  /** @internal */
  readonly core: Core;
  /** @internal */
  readonly backend: Backend;

  /** Set if the device is anymul's own. Dawn needs it to outlive the device. */
  #gpu?: GPU;

  private constructor(device: GPUDevice, core: Core) {
    this.device = device;
    this.core = core;
    this.backend = new Backend(device, core);
  }

  /** Opens a device of its own on the fastest adapter. */
  static async open(options: OpenOptions = {}): Promise<Anymul> {
    checkKeys(options, ['gpu', 'maxTier'], 'options');
    const { gpu = globalThis.navigator?.gpu, maxTier } = options;
    const adapter = await gpu?.requestAdapter({ powerPreference: 'high-performance' });
    if (!adapter) {
      const reason = gpu
        ? 'WebGPU has no adapter'
        : 'there is no navigator.gpu: a page needs WebGPU and HTTPS, and Node the `gpu` option';
      throw new AnymulError('noDevice', reason);
    }
    const device = await adapter.requestDevice(deviceRequirements(adapter));
    const anymul = await Anymul.adopt(device, { adapter, maxTier });
    anymul.#gpu = gpu;
    return anymul;
  }

  /** Works on your device, with the features and limits that it has enabled. */
  static async adopt(device: GPUDevice, options: AdoptOptions = {}): Promise<Anymul> {
    checkKeys(options, ['adapter', 'maxTier'], 'options');
    requireArgument(device?.queue, 'device must be a GPUDevice');
    return Anymul.create(device, await createCore(), options);
  }

  /** @internal The tools pass a core of their own module. */
  static async create(device: GPUDevice, core: Core, options: AdoptOptions): Promise<Anymul> {
    const { adapter, maxTier } = options;
    watchDeviceLoss(device);
    const anymul = new Anymul(device, core);
    const properties = getDeviceProperties(device, adapter?.info ?? device.adapterInfo);
    const tier = abi.anymul_tier.getNumber(maxTier ?? 'any', 'maxTier');

    // The core enables matrix units once they pass a self-test. That needs a read, so it fails here
    // and is repeated with the data, unless the browser rejected its shader.
    device.pushErrorScope('validation');
    anymul.backend.address = core.getResult(pointer, (created, error) =>
      core.c.anymul_js_adopt(
        core.put(abi.device_properties, properties),
        core.put(abi.wgsl_limits, getDeviceLimits(device)),
        tier,
        created,
        error,
      ),
    );
    const [shaderError, hasRunSelfTest] = await Promise.all([
      device.popErrorScope(),
      anymul.backend.waitForReads(),
    ]);
    if (hasRunSelfTest && !shaderError) {
      core.call((error) => core.c.anymul_js_run_self_test(anymul.backend.address, error));
    }
    return anymul;
  }

  get info(): DeviceInfo {
    const { c, heap } = this.core;
    const info = abi.anymul_device_info.read(heap, c.anymul_device_describe(this.backend.address));
    const { name, driver, bestTier, kind } = info;
    return { name, driver, bestTier: bestTier as Tier, isSoftware: kind === 'software' };
  }

  /** Packs a tensor onto the device. Its data is not needed afterwards. */
  async createWeights(tensor: Tensor, options: WeightsOptions = {}): Promise<Weights> {
    let weights!: Weights;
    try {
      await runInErrorScope(this.device, () => {
        weights = new Weights(this.core, this.backend.address, tensor, options);
      });
      await weights.upload(this.device, options.gate ? [tensor, options.gate] : [tensor]);
      return weights;
    } catch (error) {
      weights?.destroy();
      throw error;
    }
  }

  /** The bytes that the packed weights take on the device. */
  weightsSize(tensor: Tensor, options: WeightsOptions = {}): number {
    const { core } = this;
    const desc = describeWeights(tensor, options);
    return core.getResult(u64, (size, error) =>
      core.c.anymul_weights_size(
        this.backend.address,
        core.put(abi.anymul_weights_desc, desc, 'weights'),
        size,
        error,
      ),
    );
  }

  /** Yields n rows of m values for `x` of n rows of k; with batches, that for each matrix of W. */
  async multiply(weights: Weights, x: Float32Array): Promise<Float32Array> {
    Weights.getAddress(weights, this.core);
    requireArgument(x instanceof Float32Array, 'x must be a Float32Array');
    const matrices = weights.batches[0] * weights.batches[1];
    const n = x.length / (weights.k * matrices);
    requireArgument(
      Number.isInteger(n),
      `x.length (${x.length}) must be a multiple of ${weights.k * matrices}`,
    );
    const y = new Float32Array(matrices * n * weights.m);
    await this.#run([{ weights, x: { buffer: x }, y: { buffer: y }, n }]);
    return y;
  }

  /**
   * Runs problems in order, after checking them all, and waits for them. Operands are GPUBuffers or
   * typed arrays, which may alias and are read during the call. Concurrent calls take effect in
   * call order, and change only the elements of their Y.
   */
  async run(problems: Problem | readonly Problem[]): Promise<void> {
    await this.#run([problems].flat());
  }

  /** Checks a problem and says how it would run. Scratch may grow or shrink as n grows. */
  explain(problem: Problem): Plan {
    const { core } = this;
    return core.getResult(abi.anymul_plan_info, (plan, error) =>
      core.c.anymul_explain(this.backend.address, this.#putProblems([problem]), plan, error),
    ) as Plan;
  }

  /**
   * Compiles, in the background, every pipeline that the problem needs with any n from 1 to its
   * own, so that recording it later compiles nothing. Its buffers are checked but not touched.
   */
  async warm(problem: Problem): Promise<void> {
    const { core } = this;
    await this.backend.compile(() =>
      core.call((error) =>
        core.c.anymul_warm(this.backend.address, this.#putProblems([problem]), error),
      ),
    );
  }

  /**
   * Validates, fuses and plans the nodes, allocates their temporaries, and compiles their pipelines
   * in the background. Nodes take effect in the order of the list.
   */
  async createGraph(nodes: readonly GraphNode[], options: GraphOptions = {}): Promise<Graph> {
    let graph!: Graph;
    try {
      await this.backend.compile(() => {
        graph = new Graph(this.core, this.backend, nodes, options);
      });
      return graph;
    } catch (error) {
      graph?.destroy();
      throw error;
    }
  }

  /**
   * Compiles, in the background, the pipelines of these nodes and of the same nodes with fewer
   * tokens or a shorter context. Describe the longest context. It allocates no GPU memory.
   */
  async warmGraph(nodes: readonly GraphNode[], options: GraphOptions = {}): Promise<void> {
    const { core, backend } = this;
    await backend.compile(() =>
      core.call((error) =>
        core.c.anymul_graph_warm(backend.address, putGraphDesc(core, nodes, options), error),
      ),
    );
  }

  createRecorder(): Recorder {
    return new Recorder(this.core, this.backend);
  }

  /** Frees all of its weights, graphs and recorders, and the device unless that was adopted. */
  destroy(): void {
    this.core.isDestroyed = true;
    this.backend.destroy();

    if (this.#gpu) {
      this.device.destroy();
    }
  }

  #run(problems: Problem[]): Promise<void> {
    const { core, backend } = this;
    return backend.run(() =>
      core.call((error) =>
        core.c.anymul_run(backend.address, this.#putProblems(problems), problems.length, error),
      ),
    );
  }

  #putProblems(problems: Problem[]): number {
    const { core } = this;
    const { bytes } = abi.anymul_problem;
    const first = core.allocateTemporary(problems.length * bytes);
    for (const [i, problem] of problems.entries()) {
      const name = problems.length > 1 ? `problems[${i}]` : 'problem';
      core.write(first + i * bytes, abi.anymul_problem, describeProblem(core, problem, name), name);
      checkOperandClasses(problem);
    }
    return first;
  }
}
