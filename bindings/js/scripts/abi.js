// Writes TypeScript codecs for C structs and enums, from the compiler's record layouts, so
// that no offset or enumerator is written down twice.

/** @typedef {{ bytes: number, fields: { offset: string, type: string, name: string }[] }} Layout */

const SCALARS = new Map([
  ['_Bool', 'c.bool'],
  ['float', 'c.f32'],
  ['double', 'c.f64'],
  ['uint32_t', 'c.u32'],
  ['size_t', 'c.u32'],
  ['uint64_t', 'c.u64'],
  ['int64_t', 'c.i64'],
]);

/** @param {string} name */
function toCamelCase(name) {
  return name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
}

/**
 * @param {string} dump from clang's -fdump-record-layouts-complete
 * @returns {Map<string, Layout>}
 */
function parseLayouts(dump) {
  const records = dump.matchAll(/\| struct (\w+)\n(.*?)\| \[sizeof=(\d+)/gs);
  return new Map(
    [...records].map(([, struct = '', body = '', bytes]) => {
      // The members of an anonymous union count as fields.
      const flattened = body.replace(/union \S+\((anonymous|unnamed).*/s, (union) =>
        union.replaceAll('|     ', '|   '),
      );
      const fields = [...flattened.matchAll(/(\d+) \| {3}(\S.*) (\w+)$/gm)].map(
        ([, offset = '', type = '', name = '']) => ({ offset, type, name }),
      );
      return [struct, { bytes: Number(bytes), fields }];
    }),
  );
}

/**
 * ANYMUL_GET_ROWS becomes 'getRows' and ANYMUL_TIER_TILED 'tiled', but ANYMUL_Q4_K stays 'Q4_K'.
 * @param {string} name of an enum
 * @param {string} body its enumerators
 */
function writeEnumCodec(name, body) {
  let value = -1;
  const members = body.split(',').flatMap((enumerator) => {
    const [cName = '', stated] = enumerator.split('=').map((part) => part.trim());
    value = stated ? Number(stated) : value + 1;
    const short = cName.replace(
      /^ANYMUL_((ACTIVATION|BACKEND|BINARY|COMBINE|DEVICE|ERROR|GGUF|GLU|NORM|OP|ROPE|TIER|UNARY)_)?/,
      '',
    );
    if (!cName || short.startsWith('TYPE_')) {
      return [];
    }
    return `${name === 'anymul_type' ? short : toCamelCase(short.toLowerCase())}: ${value}`;
  });
  return `c.enumeration({ ${members.join(', ')} })`;
}

/**
 * @param {string[]} types the roots, which bring along the types of their fields
 * @param {string} layoutDump
 * @param {string} preprocessed the same source after the preprocessor
 * @returns {string} declarations that expect src/codecs.ts as `c`
 */
export function writeCodecs(types, layoutDump, preprocessed) {
  const layouts = parseLayouts(layoutDump);
  /** @type {Map<string, string>} */
  const declared = new Map();

  /** @param {string} name */
  function writeCodec(name) {
    const layout = layouts.get(name);
    if (!layout) {
      const body = preprocessed.match(new RegExp(`enum ${name} \\{(.*?)\\}`, 's'))?.[1];
      if (!body) {
        throw new Error(`${name} is neither a struct nor an enum`);
      }
      return writeEnumCodec(name, body);
    }
    const fields = layout.fields.map(
      (field) =>
        `  ${toCamelCase(field.name)}: c.field(${field.offset}, ${getCodec(field.type)}),\n`,
    );
    const struct = `c.struct(${layout.bytes}, {\n${fields.join('')}})`;
    return name === 'anymul_buffer' ? `c.buffer(${struct})` : struct;
  }

  /**
   * @param {string} type as clang spells it
   * @returns {string}
   */
  function getCodec(type) {
    const [, element, count] = type.match(/^(.*)\[(\d+)\]$/) ?? [];
    if (element) {
      return element === 'char' ? `c.chars(${count})` : `c.array(${getCodec(element)}, ${count})`;
    }
    const name = type.replace(/^(struct|enum) /, '');
    const scalar = type.includes('*') ? 'c.pointer' : SCALARS.get(type);
    if (!scalar && !declared.has(name)) {
      declared.set(name, writeCodec(name));
    }
    return scalar ?? name;
  }

  types.forEach(getCodec);
  // The declarations of structs are a tenth of the package's size, and no public type uses them.
  return [...declared]
    .map(([name, codec]) => {
      const tag = layouts.has(name) ? '/** @internal */\n' : '';
      return `${tag}export const ${name} = ${codec};\n`;
    })
    .join('');
}
