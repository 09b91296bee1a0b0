// Codecs move values between JavaScript and C. The build composes them into abi.ts. Writing checks
// each value, so that none wraps around or is dropped on its way to the core's own checks.
import { AnymulError } from './error.js';
import type { AnyBuffer, Heap } from './heap.js';

export interface Codec<Out, In = Out> {
  readonly bytes: number;
  read(heap: Heap, address: number): Out;
  /** The memory is zeroed already. `name` is for error messages. */
  write(heap: Heap, address: number, value: In, name: string): void;
}

export type Read<C> = C extends Codec<infer Out, never> ? Out : never;
export type Written<C> = C extends Codec<unknown, infer In> ? In : never;

export function rejectValue(name: string, value: unknown, constraint: string): never {
  const text = typeof value === 'string' ? `'${value}'` : String(value);
  throw new AnymulError('argument', `${name} (${text}) must be ${constraint}`);
}

function checkInteger(value: number, limit: number, name: string): void {
  if (!Number.isInteger(value) || value < 0 || value > limit) {
    rejectValue(name, value, `an integer from 0 to ${limit}`);
  }
}

export function checkObject(value: unknown, name: string): asserts value is object {
  if (typeof value !== 'object' || !value) {
    rejectValue(name, value, 'an object');
  }
}

function rejectKey(key: string, expected: readonly string[], name: string): never {
  rejectValue(`a key of ${name}`, key, `one of ${expected.join(', ')}`);
}

/** For the objects that no struct codec writes. */
export function checkKeys<T>(
  value: T,
  expected: readonly (keyof T & string)[],
  name: string,
): void {
  checkObject(value, name);
  for (const key in value) {
    if (!expected.includes(key)) {
      rejectKey(key, expected, name);
    }
  }
}

export const bool: Codec<boolean> = {
  bytes: 1,
  read: (heap, address) => heap.view.getUint8(address) !== 0,
  write(heap, address, value, name) {
    if (typeof value !== 'boolean') {
      rejectValue(name, value, 'true or false');
    }
    heap.view.setUint8(address, Number(value));
  },
};

export const u32: Codec<number> = {
  bytes: 4,
  read: (heap, address) => heap.view.getUint32(address, true),
  write(heap, address, value, name) {
    checkInteger(value, 2 ** 32 - 1, name);
    heap.view.setUint32(address, value, true);
  },
};

export const pointer = u32;

export const u64: Codec<number> = {
  bytes: 8,
  read: (heap, address) => u32.read(heap, address) + u32.read(heap, address + 4) * 2 ** 32,
  write(heap, address, value, name) {
    checkInteger(value, Number.MAX_SAFE_INTEGER, name);
    heap.view.setUint32(address, value, true);
    heap.view.setUint32(address + 4, value / 2 ** 32, true);
  },
};

export const i64: Codec<bigint> = {
  bytes: 8,
  read: (heap, address) => heap.view.getBigInt64(address, true),
  write: (heap, address, value) => heap.view.setBigInt64(address, value, true),
};

export const f32: Codec<number> = {
  bytes: 4,
  read: (heap, address) => heap.view.getFloat32(address, true),
  write(heap, address, value, name) {
    // Zero selects a field's default, so no other value may round to it.
    if (typeof value !== 'number' || (value !== 0 && Math.fround(value) === 0)) {
      rejectValue(name, value, 'a number in the range of f32');
    }
    heap.view.setFloat32(address, value, true);
  },
};

export const f64: Codec<number> = {
  bytes: 8,
  read: (heap, address) => heap.view.getFloat64(address, true),
  write: (heap, address, value) => heap.view.setFloat64(address, value, true),
};

export function chars(bytes: number): Codec<string> {
  return {
    bytes,
    read: (heap, address) => heap.readString(address),
    write(heap, address, value) {
      new TextEncoder().encodeInto(value, heap.getRange(address, bytes - 1));
    },
  };
}

export interface Enumeration<Name> extends Codec<Name> {
  readonly names: Name[];
  getNumber(value: Name, name: string): number;
}

export function enumeration<Name extends string>(members: Record<Name, number>): Enumeration<Name> {
  const numbers = new Map(Object.entries(members) as [Name, number][]);
  const names = new Map([...numbers].map(([name, number]) => [number, name]));
  const getNumber = (value: Name, name: string): number =>
    numbers.get(value) ?? rejectValue(name, value, `one of ${[...numbers.keys()].join(', ')}`);
  return {
    bytes: 4,
    names: [...numbers.keys()],
    getNumber,
    read: (heap, address) => names.get(u32.read(heap, address)) as Name,
    write: (heap, address, value, name) => u32.write(heap, address, getNumber(value, name), name),
  };
}

export function array<Out, In>(
  element: Codec<Out, In>,
  count: number,
): Codec<Out[], readonly In[]> {
  return {
    bytes: count * element.bytes,
    read: (heap, address) =>
      Array.from({ length: count }, (_, i) => element.read(heap, address + i * element.bytes)),
    write(heap, address, values, name) {
      if (!Array.isArray(values) || values.length > count) {
        rejectValue(name, values, `an array of at most ${count} elements`);
      }
      for (const [i, value] of values.entries()) {
        element.write(heap, address + i * element.bytes, value, `${name}[${i}]`);
      }
    },
  };
}

export interface Field<C = Codec<unknown, never>> {
  readonly offset: number;
  readonly codec: C;
}

export function field<C>(offset: number, codec: C): Field<C> {
  return { offset, codec };
}

/** Fields that are left out are zero, which is the default of each. */
export interface Struct<Fields extends Record<string, Field>>
  extends Codec<
    { [Key in keyof Fields]: Read<Fields[Key]['codec']> },
    { [Key in keyof Fields]?: Written<Fields[Key]['codec']> }
  > {
  readonly fields: Fields;
}

export function struct<Fields extends Record<string, Field>>(
  bytes: number,
  fields: Fields,
): Struct<Fields> {
  const byKey = new Map(Object.entries(fields));
  return {
    bytes,
    fields,
    read(heap, address) {
      const value: Record<string, unknown> = {};
      for (const [key, { offset, codec }] of byKey) {
        value[key] = codec.read(heap, address + offset);
      }
      return value as Read<Struct<Fields>>;
    },
    write(heap, address, value, name) {
      checkObject(value, name);
      for (const key in value) {
        const { offset, codec } = byKey.get(key) ?? rejectKey(key, [...byKey.keys()], name);
        if (value[key] !== undefined) {
          codec.write(heap, address + offset, value[key] as never, `${name}.${key}`);
        }
      }
    },
  };
}

/** Memory that a graph allocates. */
export class TemporaryBuffer {
  /** `id` is any integer below 2²⁰. Within a graph, equal ids name the same memory. */
  constructor(readonly id: number) {
    checkInteger(id, 2 ** 20 - 1, 'id');
  }
}

/** An anymul_buffer. */
export function buffer(
  raw: Struct<Record<'host' | 'handle' | 'sizeBytes', Field<Codec<number>>>>,
): Codec<AnyBuffer, AnyBuffer | TemporaryBuffer> {
  return {
    bytes: raw.bytes,
    read: (heap, address) => heap.decodeBuffer(raw.read(heap, address)),
    write(heap, address, value, name) {
      if (value instanceof TemporaryBuffer) {
        heap.writeTemporaryBuffer(address, value.id);
      } else {
        raw.write(heap, address, heap.encodeBuffer(value, name), name);
      }
    },
  };
}
