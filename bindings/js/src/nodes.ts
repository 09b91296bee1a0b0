// The nodes of a graph: the descriptors of ops.h in camel case, each with its `op`. An omitted field
// is zero. ops.h is the specification, and docs/operations.md has the error bounds.
import type * as abi from './abi.js';
import type { Read, TemporaryBuffer } from './codecs.js';
import type { Problem, Type } from './types.js';

export type GraphBuffer = GPUBuffer | TemporaryBuffer;

/** Elements along four dimensions. A row runs along dimension 0. */
export interface TensorView {
  buffer: GraphBuffer;
  /** F32 by default. */
  type?: Type | 'I32' | 'I64';
  offsetBytes?: number;
  /** Up to four; the others are 1. */
  sizes: readonly number[];
  /** An omitted or zero stride is the extent of the dimension before. */
  strideBytes?: readonly number[];
}

interface InputAndOutput {
  x: TensorView;
  y: TensorView;
}

/** The fields of each operation. An input that broadcasts has sizes that divide those of y. */
export interface Operations {
  multiply: Omit<Problem<GraphBuffer>, 'scratch'>;
  /** y = f(x). `scale` is alpha · x + beta, `clamp` is to [alpha, beta], and alpha is the slope of `leakyRelu`. */
  unary: InputAndOutput & {
    kind: Read<typeof abi.anymul_unary_kind>;
    alpha?: number;
    beta?: number;
  };
  /** y = f(a, b). Both inputs broadcast. */
  binary: {
    kind: Read<typeof abi.anymul_binary_kind>;
    a: TensorView;
    b: TensorView;
    y: TensorView;
  };
  /** y = activation(gate) ⊙ up; `swiglu` by default. alpha and limit are for `swigluOai`. */
  glu: {
    kind?: Read<typeof abi.anymul_glu_kind>;
    gate: TensorView;
    up: TensorView;
    y: TensorView;
    alpha?: number;
    limit?: number;
  };
  /** y = norm(x) ⊙ weight + bias for each row; `rms` by default. weight and bias broadcast. */
  norm: InputAndOutput & {
    kind?: Read<typeof abi.anymul_norm_kind>;
    weight?: TensorView;
    bias?: TensorView;
    epsilon?: number;
  };
  /** y = softmax(scale · x + slope · mask) for each row. maxBias gives ALiBi's slopes. */
  softmax: InputAndOutput & {
    mask?: TensorView;
    sinks?: TensorView;
    scale?: number;
    maxBias?: number;
  };
  sumRows: InputAndOutput;
  /** y, of I32, takes the columns of each row's y.sizes[0] largest elements, largest first. */
  topK: InputAndOutput & { ascending?: boolean };
  /** x is [head size, heads, tokens, batches], and positions is I32. */
  rope: InputAndOutput & {
    mode?: Read<typeof abi.anymul_rope_mode>;
    positions: TensorView;
    frequencyFactors?: TensorView;
    rotatedCount?: number;
    sections?: readonly number[];
    /** 10000 by default. */
    frequencyBase?: number;
    frequencyScale?: number;
    attentionFactor?: number;
    /** Enables YaRN, with the three fields below. */
    extrapolationFactor?: number;
    betaFast?: number;
    betaSlow?: number;
    originalContext?: number;
  };
  /** Row i of y is row indices[i] of x, or zeros if there is none. */
  getRows: InputAndOutput & { indices: TensorView };
  /** Row indices[i] of y becomes row i of x, converted to y's type. */
  setRows: InputAndOutput & { indices: TensorView };
  /** Copies and converts elements in order, between any two shapes. */
  copy: InputAndOutput;
  /** Fills y with x, which broadcasts. */
  repeat: InputAndOutput;
  concat: { a: TensorView; b: TensorView; y: TensorView; dimension?: number };
  /** y is x with leading[i] zeros before it along dimension i, and zeros after it. */
  pad: InputAndOutput & { leading?: readonly number[] };
  /** y = softmax(cap(scale · q · kᵀ) + slope · mask) · v. Each is [size, tokens, heads, sequences]. */
  attention: {
    q: TensorView;
    k: TensorView;
    v: TensorView;
    y: TensorView;
    /** [keys, queries]; it broadcasts over heads and sequences. */
    mask?: TensorView;
    sinks?: TensorView;
    /** 1 / sqrt(key size) by default. */
    scale?: number;
    maxBias?: number;
    softCap?: number;
  };
}

export type GraphNode = {
  [Op in keyof Operations]: Operations[Op] & {
    op: Op;
    /** For error messages. */
    name?: string;
    /** Only later nodes need its output, so a fused dispatch may leave that unwritten. */
    isIntermediate?: boolean;
  };
}[keyof Operations];

/** @internal Fails to compile if an operation or a field of ops.h is missing above. */
export type MissingFields<
  _ extends never = {
    [Op in Read<typeof abi.anymul_op>]: Exclude<
      keyof Read<typeof abi.anymul_node>[Op],
      keyof Operations[Op] | 'scratch' | 'independent'
    >;
  }[Read<typeof abi.anymul_op>],
> = never;
