// anymul: Y = X · Wᵀ on WebGPU, where W is a weight matrix of any GGUF type.
export { type AdoptOptions, Anymul, type OpenOptions } from './anymul.js';
export { TemporaryBuffer } from './codecs.js';
export { decode } from './decode.js';
export { AnymulError, type Status } from './error.js';
export { deviceRequirements, type Requirements } from './features.js';
export type { ByteSource, Source } from './files.js';
export { type Entry, Model, type ModelTensor } from './gguf.js';
export type {
  DispatchInfo,
  Graph,
  GraphInfo,
  GraphOptions,
  GraphRunOptions,
  Transfer,
} from './graph.js';
export type { MetadataValue } from './metadata.js';
export type { GraphBuffer, GraphNode, Operations, TensorView } from './nodes.js';
export type { Recorder } from './recorder.js';
export type * from './types.js';
export type { Weights, WeightsOptions } from './weights.js';
