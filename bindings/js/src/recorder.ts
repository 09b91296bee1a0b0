import { anymul_problem } from './abi.js';
import type { Backend } from './backend.js';
import { pointer } from './codecs.js';
import type { Core } from './core.js';
import { requireArgument } from './error.js';
import { describeProblem } from './problem.js';
import type { Problem } from './types.js';

/** Holds the parameters and scratch of the problems that are recorded through it. */
export class Recorder {
  readonly #core: Core;
  readonly #backend: Backend;
  #address: number;

  /** @internal */
  constructor(core: Core, backend: Backend) {
    this.#core = core;
    this.#backend = backend;
    this.#address = core.getResult(pointer, (created, error) =>
      core.c.anymul_recorder_create(backend.address, created, error),
    );
  }

  /**
   * Records a problem into your pass, or throws and records nothing. It never submits, and compiles
   * only what `warm()` has not. It changes the pass's pipeline and bind group 0.
   */
  record(pass: GPUComputePassEncoder, problem: Problem<GPUBuffer>): void {
    requireArgument(this.#address, 'the recorder has been destroyed');

    const core = this.#core;
    const described = describeProblem(core, problem);
    this.#backend.setPass(pass);
    core.call((error) =>
      core.c.anymul_js_record(this.#address, core.put(anymul_problem, described, 'problem'), error),
    );
  }

  /** Starts a frame, which may reuse the last one's bind groups. What was recorded stays valid. */
  reset(): void {
    this.#core.c.anymul_js_reset_recorder(this.#address);
  }

  /** Submit what was recorded first. */
  destroy(): void {
    this.#core.c.anymul_recorder_destroy(this.#address);
    this.#address = 0;
  }
}
