import * as abi from './abi.js';
import type { Backend } from './backend.js';
import {
  array,
  checkKeys,
  checkObject,
  pointer,
  rejectValue,
  u32,
  type Written,
} from './codecs.js';
import type { Core } from './core.js';
import { AnymulError, requireArgument } from './error.js';
import { Usage } from './gpu.js';
import type { GraphNode } from './nodes.js';
import { describeProblem } from './problem.js';
import { describeArrayCopy } from './transfers.js';
import type { Problem } from './types.js';
import { Weights } from './weights.js';

export interface GraphOptions {
  /** For tests and diagnosis. */
  disableFusion?: boolean;
}

/** A copy between all of `data` and a buffer. The offset and the size are multiples of 4. */
export interface Transfer {
  buffer: GPUBuffer;
  offsetBytes?: number;
  data: ArrayBufferView;
}

export interface GraphRunOptions {
  /** Before the first node. They are read during the call. */
  uploads?: readonly Transfer[];
  /** After the last node. */
  downloads?: readonly Transfer[];
}

export interface DispatchInfo {
  /** Human-readable; names may change between versions. */
  kernel: string;
  /** It depends on a dispatch before it. */
  hasBarrier: boolean;
  /** The indices of the nodes that it computes, ascending. */
  nodes: number[];
}

export interface GraphInfo {
  /** Of its temporaries and scratch. */
  memoryBytes: number;
  dispatches: DispatchInfo[];
}

/** In C, an operation's fields are a member of a union. */
function writeNode(core: Core, address: number, node: GraphNode, path: string): void {
  checkObject(node, path);
  const { op, name, isIntermediate, ...fields } = node;
  abi.anymul_op.getNumber(op, `${path}.op`);
  if (name !== undefined && typeof name !== 'string') {
    rejectValue(`${path}.name`, name, 'a string');
  }
  const header = { op, name: name === undefined ? 0 : core.putString(name), isIntermediate };
  core.write(address, abi.anymul_node, header, path);
  const { offset, codec } = abi.anymul_node.fields[op];
  const desc = op === 'multiply' ? describeProblem(core, fields as Problem, path) : fields;
  codec.write(core.heap, address + offset, desc as never, path);
}

/** @internal Returns the address of a temporary anymul_graph_desc. */
export function putGraphDesc(
  core: Core,
  nodes: readonly GraphNode[],
  options: GraphOptions,
): number {
  if (!Array.isArray(nodes)) {
    rejectValue('nodes', nodes, 'an array');
  }
  checkKeys(options, ['disableFusion'], 'options');
  const first = core.allocateTemporary(nodes.length * abi.anymul_node.bytes);
  for (const [i, node] of nodes.entries()) {
    writeNode(core, first + i * abi.anymul_node.bytes, node, `nodes[${i}]`);
  }
  return core.put(
    abi.anymul_graph_desc,
    { nodes: first, nodeCount: nodes.length, ...options },
    'options',
  );
}

/** The buffers and weights at any depth of valid nodes. */
function listResources(value: unknown): unknown[] {
  if (typeof value !== 'object' || !value) {
    return [];
  }
  const isResource = value instanceof Weights || 'usage' in value;
  return isResource ? [value] : Object.values(value).flatMap(listResources);
}

/** A list of nodes, compiled once to run many times. Its shapes and buffers are fixed. */
export class Graph {
  readonly #core: Core;
  readonly #backend: Backend;
  /** Keeps the caller's buffers alive, which their handles do not. */
  readonly #resources: Set<unknown>;
  readonly #weights: Weights[];
  #address: number;

  /** @internal */
  constructor(core: Core, backend: Backend, nodes: readonly GraphNode[], options: GraphOptions) {
    this.#core = core;
    this.#backend = backend;
    this.#address = core.getResult(pointer, (created, error) =>
      core.c.anymul_graph_create(
        backend.address,
        putGraphDesc(core, nodes, options),
        created,
        error,
      ),
    );
    this.#resources = new Set(listResources(nodes));
    this.#weights = [...this.#resources].filter((each) => each instanceof Weights);
  }

  /** Submits the graph and waits for it. Concurrent calls take effect in call order. */
  async run(options: GraphRunOptions = {}): Promise<void> {
    checkKeys(options, ['uploads', 'downloads'], 'options');
    const { uploads = [], downloads = [] } = options;
    const [core, address] = [this.#core, this.#getAddress()];
    this.#checkTransfers('uploads', uploads, 'COPY_DST');
    this.#checkTransfers('downloads', downloads, 'COPY_SRC');
    const listCopies = (list: readonly Transfer[]) =>
      list
        .filter(({ data }) => data.byteLength > 0)
        .map(({ data, buffer, offsetBytes }) => describeArrayCopy(data, buffer, offsetBytes));
    await this.#backend.run((transfers) => {
      for (const copy of listCopies(uploads)) {
        transfers.upload(copy);
      }
      core.call((error) => core.c.anymul_graph_run(address, 0, error));
      for (const copy of listCopies(downloads)) {
        transfers.download(copy);
      }
    });
  }

  /**
   * Records the graph into your pass. It never submits or compiles, and after the first call it
   * creates and writes nothing. It changes the pass's pipeline and bind group 0.
   */
  record(pass: GPUComputePassEncoder): void {
    const [core, address] = [this.#core, this.#getAddress()];
    this.#backend.setPass(pass);
    core.call((error) => core.c.anymul_js_record_graph(address, error));
  }

  /** Lists the dispatches in the order of recording. */
  explain(): GraphInfo {
    const { c, heap } = this.#core;
    const info = abi.anymul_graph_info.read(heap, c.anymul_graph_explain(this.#getAddress()));
    const dispatches = array(abi.anymul_dispatch_info, info.dispatchCount)
      .read(heap, info.dispatches)
      .map(({ kernel, hasBarrier, nodes, nodeCount }) => ({
        kernel,
        hasBarrier,
        nodes: array(u32, nodeCount).read(heap, nodes),
      }));
    return { memoryBytes: info.memoryBytes, dispatches };
  }

  /** Submit what was recorded first. Work that is already submitted still finishes. */
  destroy(): void {
    this.#core.c.anymul_graph_destroy(this.#address);
    this.#address = 0;
    this.#resources.clear();
  }

  #getAddress(): number {
    requireArgument(this.#address, 'the graph has been destroyed');
    for (const weights of this.#weights) {
      Weights.getAddress(weights, this.#core, 'graph');
    }
    return this.#address;
  }

  #checkTransfers(name: string, list: readonly Transfer[], usage: keyof typeof Usage): void {
    const core = this.#core;
    if (!Array.isArray(list)) {
      rejectValue(name, list, 'an array');
    }
    for (const [i, transfer] of (list as Transfer[]).entries()) {
      const path = `${name}[${i}]`;
      checkKeys(transfer, ['buffer', 'offsetBytes', 'data'], path);
      const { buffer, data } = transfer;
      requireArgument(
        buffer?.usage & Usage[usage],
        `${path}.buffer must be a GPUBuffer with ${usage} usage`,
      );
      requireArgument(ArrayBuffer.isView(data), `${path}.data must be a typed array`);
      // C checks the ranges, and does not dereference `data`.
      const fields: Written<typeof abi.anymul_transfer> = {
        ...transfer,
        data: 1,
        sizeBytes: data.byteLength,
      };
      core.runInScope(() => {
        const address = core.put(abi.anymul_transfer, fields, path);
        try {
          core.call((error) => core.c.anymul_check_transfer(address, error));
        } catch (error) {
          throw new AnymulError('argument', `${path}: ${(error as Error).message}`);
        }
      });
    }
  }
}
