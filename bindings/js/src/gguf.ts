// GGUF models. Only their headers are held; a tensor's data is read when its weights are created.
import * as abi from './abi.js';
import { array, pointer, type Read, u32, u64 } from './codecs.js';
import { type Core, createCore } from './core.js';
import { requireArgument } from './error.js';
import { type ByteSource, openSource, type Source } from './files.js';
import { listKeys, type MetadataValue, readMetadata } from './metadata.js';
import type { Tensor, Type } from './types.js';

/** A tensor as its file lists it, whether or not anymul can use it. */
export interface Entry {
  /** The file's own text, so treat it as text. */
  readonly name: string;
  /** Such as `'Q4_K'` or `'I32'`; undefined for a type that this version does not know. */
  readonly type: string | undefined;
  /** Whether the type holds weights. */
  readonly multiplies: boolean;
  /** k, m and the batches, as far as it has them. `tensor()` rejects more than four. */
  readonly dimensions: readonly number[];
  readonly sizeBytes: number;
}

export interface ModelTensor extends Tensor {
  /** Little-endian, whatever the file is. */
  readonly data: ByteSource;
}

interface Shard {
  file: Required<ByteSource>;
  prefix: Uint8Array;
}

/** Yields the model's address, or 0 and how long a prefix of each shard the parser requires. */
function parseHeaders(core: Core, shards: Shard[]): { model: number; requiredSizes: number[] } {
  return core.runInScope(() => {
    const codec = array(abi.anymul_gguf_file, shards.length);
    const described = shards.map(({ file, prefix }) => ({
      name: core.putString(file.name),
      sizeBytes: file.size,
      prefix: core.putBytes(prefix),
      prefixSizeBytes: prefix.length,
    }));
    const files = core.put(codec, described);
    const model = core.getResult(pointer, (parsed, error) =>
      core.c.anymul_gguf_parse(files, shards.length, parsed, error),
    );
    return {
      model,
      requiredSizes: codec.read(core.heap, files).map((file) => file.wantedSizeBytes),
    };
  });
}

async function extendPrefix({ file, prefix }: Shard, requiredSize = 0): Promise<Shard> {
  const longer = new Uint8Array(Math.max(requiredSize, prefix.length));
  longer.set(prefix);
  longer.set(await file.read(prefix.length, longer.length - prefix.length), prefix.length);
  return { file, prefix: longer };
}

export class Model {
  /** In the model's own order. */
  readonly entries: readonly Entry[];
  /** In the file's order. They are the file's own text, so treat them as text. */
  readonly metadataKeys: readonly string[];

  readonly #core: Core;
  readonly #address: number;
  readonly #files: ByteSource[];
  readonly #info: Read<typeof abi.anymul_gguf_info>;

  private constructor(core: Core, address: number, files: ByteSource[]) {
    this.#core = core;
    this.#address = address;
    this.#files = files;
    this.metadataKeys = listKeys(core, address);
    this.#info = abi.anymul_gguf_info.read(core.heap, core.c.anymul_gguf_describe(address));
    this.entries = Array.from({ length: this.#info.entryCount }, (_, i) => this.#describeEntry(i));
  }

  /** Reads the header of a model's one file, or those of all its shards in any order. */
  static async open(sources: Source | readonly Source[]): Promise<Model> {
    const files = await Promise.all([sources].flat().map(openSource));
    const core = await createCore();
    let shards: Shard[] = files.map((file) => ({ file, prefix: new Uint8Array() }));
    for (;;) {
      const { model, requiredSizes } = parseHeaders(core, shards);
      if (model) {
        return new Model(core, model, files);
      }
      shards = await Promise.all(shards.map((shard, i) => extendPrefix(shard, requiredSizes[i])));
    }
  }

  /** Decodes the value of a key, such as `'llama.block_count'`. Undefined if the key is absent. */
  getMetadata(key: string): MetadataValue | undefined {
    const index = this.metadataKeys.lastIndexOf(key);
    return index < 0 ? undefined : readMetadata(this.#core, this.#address, index);
  }

  /** Reads nothing yet. A name that the model lacks is an error that suggests the nearest one. */
  tensor(name: string): ModelTensor {
    const core = this.#core;
    const index = core.getResult(u32, (found, error) =>
      core.c.anymul_gguf_index(this.#address, core.putString(name), found, error),
    );
    const { type, m, k, batches, sizeBytes } = core.getResult(abi.anymul_tensor, (tensor, error) =>
      core.c.anymul_gguf_tensor(this.#address, index, tensor, error),
    );
    const entry = abi.anymul_gguf_entry.read(core.heap, this.#getEntryAddress(index));
    const file = this.#files[entry.file] as ByteSource;
    const read = async (offset: number, length: number) => {
      requireArgument(
        offset >= 0 && offset + length <= sizeBytes,
        `offset (${offset}) and length (${length}) lie outside tensor '${name}' (${sizeBytes} bytes)`,
      );
      const bytes = await file.read(entry.offsetBytes + offset, length);
      return this.#info.bigEndian ? this.#swapBytes(type as Type, bytes) : bytes;
    };
    return { type: type as Type, m, k, batches, data: { name, size: sizeBytes, read } };
  }

  #getEntryAddress(index: number): number {
    return this.#info.entries + index * abi.anymul_gguf_entry.bytes;
  }

  #describeEntry(index: number): Entry {
    const core = this.#core;
    const address = this.#getEntryAddress(index);
    const entry = abi.anymul_gguf_entry.read(core.heap, address);
    // By number, since anymul_type has no enumerator for some GGUF types.
    const number = u32.read(core.heap, address + abi.anymul_gguf_entry.fields.type.offset);
    const type = core.getReturnedStruct(abi.anymul_type_info, (info) =>
      core.c.anymul_type_describe(info, number),
    );
    return {
      name: core.heap.readString(entry.name),
      type: type.name ? core.heap.readString(type.name) : undefined,
      multiplies: type.multiplies,
      dimensions: this.#getDimensions(index),
      sizeBytes: entry.sizeBytes,
    };
  }

  #getDimensions(index: number): number[] {
    const core = this.#core;
    return core.runInScope(() => {
      const rank = core.allocateTemporary(u32.bytes);
      const dimensions = core.getResult(pointer, (result, error) =>
        core.c.anymul_gguf_get_shape(this.#address, index, rank, result, error),
      );
      return array(u64, u32.read(core.heap, rank)).read(core.heap, dimensions);
    });
  }

  #swapBytes(type: Type, bytes: Uint8Array): Uint8Array {
    const core = this.#core;
    return core.runInScope(() => {
      const blocks = core.putBytes(bytes);
      const number = abi.anymul_type.getNumber(type, 'type');
      core.call((error) => core.c.anymul_gguf_swap(number, blocks, bytes.length, error));
      return core.heap.getRange(blocks, bytes.length).slice();
    });
  }
}
