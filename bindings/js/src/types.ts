// The descriptors. They are those of anymul.h in camel case, and what is left out is the default.
import type { anymul_type } from './abi.js';
import type { Read } from './codecs.js';
import type { Source } from './files.js';
import type { AnyBuffer } from './heap.js';
import type { Weights } from './weights.js';

/** A GGUF type that holds weights, such as `'Q4_K'`. */
export type Type = Exclude<Read<typeof anymul_type>, 'I32' | 'I64'>;

/** Families of kernels, from the most portable to the fastest. `staged` uses matrix units. */
export type Tier = 'vector' | 'tiled' | 'staged';

/** Matrices as GGUF stores them: m rows of k values, one after another, each of whole blocks. */
export interface Tensor {
  readonly type: Type;
  readonly m: number;
  readonly k: number;
  /** Stacked matrices, such as experts, along up to two dimensions. The first varies faster. */
  readonly batches?: readonly number[];
  readonly data: Source;
}

/** An offset in a GPU buffer: a multiple of 256 bytes. */
export interface Memory {
  buffer: GPUBuffer;
  offsetBytes?: number;
}

/** Rows of 4-byte values. */
export interface Rows<Buffer = AnyBuffer> {
  buffer: Buffer;
  offsetBytes?: number;
  /** From one row to the next; dense by default. */
  strideBytes?: number;
}

/** Matrices in a buffer. Offsets and strides are multiples of the size of an element or block. */
export interface View<Buffer = AnyBuffer> extends Rows<Buffer> {
  /** F32 by default. A typed array must hold elements of this type, or bytes. */
  type?: Type;
  /** Columns are contiguous rather than rows, and `strideBytes` steps from column to column. */
  transposed?: boolean;
  batchStrideBytes?: readonly number[];
}

/**
 * The fused epilogue: result = activation(scale · scales[matrix] · X · Wᵀ + bias). With gated
 * weights, the scales apply to both products and the activation to the gate's alone.
 */
export interface Ending<Buffer = AnyBuffer> {
  /** 0 means 1. */
  scale?: number;
  /** An f32 for each weight matrix. */
  scales?: Rows<Buffer>;
  /** m f32 values; for gated weights the gate's m, then the other m. */
  bias?: Rows<Buffer>;
  biasPerMatrix?: boolean;
  activation?: 'none' | 'relu' | 'gelu' | 'silu';
  /** Y = result, Y += result or Y *= result. */
  combine?: 'store' | 'add' | 'multiply';
}

export interface Problem<Buffer = AnyBuffer> {
  /**
   * - `multiply`, the default: Y = X · Wᵀ for each matrix of X. With r = batches[i] ÷ W's
   *   batches[i], each weight matrix serves r consecutive matrices of X.
   * - `multiplyExperts`: `ids` has a row of `slots` int32 values for each token, and Y a matrix of
   *   `slots` rows. An id out of range gives zeros.
   * - `getRows`: row i of Y is row ids[i] of the weights.
   */
  operation?: 'multiply' | 'multiplyExperts' | 'getRows';

  /** W is either packed, or the view `w` with its `m`, `k` and `wBatches`. */
  weights?: Weights;
  /** Of F32, F16, BF16, Q4_0 or Q8_0. */
  w?: View<Buffer>;
  m?: number;
  k?: number;
  wBatches?: readonly number[];

  /** n rows of k values, of F32, F16 or BF16. */
  x?: View<Buffer>;
  /** n rows of m values, of F32 or F16. It may share a buffer with the other operands. */
  y: View<Buffer>;
  n: number;
  /** Of X and Y; W's by default. */
  batches?: readonly number[];

  ids?: Rows<Buffer>;
  slots?: number;
  /** X has a row for each slot, like Y, rather than one for each token. */
  xPerSlot?: boolean;

  ending?: Ending<Buffer>;

  /** `Plan.scratchBytes` in a buffer that holds no operand; by default the recorder's own. */
  scratch?: Memory;
}

export interface Plan {
  /** `any` for a problem that multiplies nothing. */
  tier: Tier | 'any';
  /** Human-readable; names may change between versions. */
  kernel: string;
  dispatchCount: number;
  scratchBytes: number;
}

export interface DeviceInfo {
  name: string;
  driver: string;
  /** It uses this tier and those below. */
  bestTier: Tier;
  /** It runs on the CPU: correct, and slow. */
  isSoftware: boolean;
}
