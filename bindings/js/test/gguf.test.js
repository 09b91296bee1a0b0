// Models from every kind of source.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { renameSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Anymul, Model } from '../dist/src/index.js';
import { createGpu } from '../dist/tools/dawn.js';
import { serve } from '../dist/tools/server.js';
import {
  assertClose,
  assertRejects,
  computeProduct,
  createGgufBytes,
  createRandomQ8,
  createRandomValues,
  createTemporaryDirectory,
  createZeroTensor,
  writeGguf,
} from './support.js';

const MEGABYTE = 2 ** 20;
const directory = createTemporaryDirectory();
const { server, origin } = await serve(directory);
const anymul = await Anymul.open({ gpu: createGpu(), maxTier: 'vector' });
after(() => {
  anymul.destroy();
  server.close();
});

const small = createRandomQ8(20, 64);
const counts = { type: 'I32', m: 1, k: 8, data: new Int32Array(8) };
const bytes = createGgufBytes(
  { counts, 'größe.weight': small },
  { metadata: { vocabulary: 'a'.repeat(3 * MEGABYTE) } },
);
const path = join(directory, 'small.gguf');
writeFileSync(path, bytes);

async function assertMultiplies(tensor, { values, k }) {
  const weights = await anymul.createWeights(tensor);
  const x = createRandomValues(k);
  assertClose(await anymul.multiply(weights, x), computeProduct(x, values, k));
  weights.destroy();
}

const assertOpenRejects = (source, message) =>
  assert.rejects(Model.open(source), { name: 'AnymulError', status: 'file', message });

const sources = {
  'an array': bytes,
  'a Blob': new Blob([bytes]),
  'a path': path,
  'a file: URL': pathToFileURL(path),
  'a server': `${origin}/small.gguf`,
};
for (const [name, source] of Object.entries(sources)) {
  test(`a model with a long header is read from ${name}`, async () => {
    const model = await Model.open(source);
    assert.deepEqual(model.entries, [
      { name: 'counts', type: 'I32', multiplies: false, dimensions: [8, 1], sizeBytes: 32 },
      {
        name: 'größe.weight',
        type: 'Q8_0',
        multiplies: true,
        dimensions: [64, 20],
        sizeBytes: 1360,
      },
    ]);
    await assertMultiplies(model.tensor('größe.weight'), small);
  });
}

test('a tensor of several upload chunks arrives whole', async () => {
  const large = createRandomQ8(2500, 4096);
  writeGguf(join(directory, 'pieces.gguf'), { large });
  await assertMultiplies((await Model.open(`${origin}/pieces.gguf`)).tensor('large'), large);
});

test('a big-endian file gives the same results', async () => {
  const swapped = createRandomQ8(20, 64, { isBigEndian: true });
  const model = await Model.open(createGgufBytes({ swapped }, { isBigEndian: true }));
  await assertMultiplies(model.tensor('swapped'), swapped);
});

test('shards are joined in any order, and a missing one is named', async () => {
  const tensors = [createRandomQ8(20, 64), createRandomQ8(30, 64)];
  const shards = tensors.map((tensor, i) => {
    const metadata = { 'split.no': i, 'split.count': 2 };
    return new Blob([createGgufBytes({ [`w${i}`]: tensor }, { metadata })]);
  });
  const model = await Model.open(shards.toReversed());
  for (const [i, tensor] of tensors.entries()) {
    await assertMultiplies(model.tensor(`w${i}`), tensor);
  }
  await assertOpenRejects(shards[0], /shard 2 of 2 is missing/);
});

test('a model of 5 GB needs little more memory than the tensor in use', async () => {
  const tensors = {
    hole: createZeroTensor(300_000, 4096),
    large: createZeroTensor(16_384, 4096),
    small,
  };
  const huge = writeGguf(join(directory, 'huge.gguf'), tensors);
  assert.ok(statSync(huge).size > 5e9);
  for (const source of [huge, `${origin}/huge.gguf`]) {
    await assertMultiplies((await Model.open(source)).tensor('small'), small);
  }

  const { data, ...shape } = (await Model.open(huge)).tensor('large');
  let [longestRead, total] = [0, 0];
  const read = (offset, length) => {
    longestRead = Math.max(longestRead, length);
    total += length;
    return data.read(offset, length);
  };
  (await anymul.createWeights({ ...shape, data: { size: data.size, read } })).destroy();
  assert.equal(total, 256 * MEGABYTE);
  assert.ok(longestRead <= 4 * MEGABYTE);
  assert.ok(anymul.core.heap.bytes.length < 32 * MEGABYTE);
  // A software device keeps those 256 MB in this process too.
  assert.ok(process.resourceUsage().maxRSS * 1024 < 1024 * MEGABYTE);
});

test('a server that ignores Range is named as the cause', async (t) => {
  const plain = createServer((_, response) => response.end(bytes)).listen(0, '127.0.0.1');
  t.after(() => plain.close());
  await once(plain, 'listening');
  await assertOpenRejects(`http://127.0.0.1:${plain.address().port}/`, /ignores Range/);
});

test('missing and damaged files are named', async () => {
  await assertOpenRejects(`${origin}/absent.gguf`, /absent\.gguf: the server answered 404/);
  await assertOpenRejects(join(directory, 'absent.gguf'), /absent\.gguf: ENOENT/);
  await assertOpenRejects(new File([bytes.subarray(0, -100)], 'cut.gguf'), /cut\.gguf/);
  await assertOpenRejects(new File(['some other kind of file, with enough bytes'], 'text'), /text/);
  await assertOpenRejects(new File([], 'empty'), /empty/);
});

const [original, replacement] = [small, createRandomQ8(20, 64)].map((w) => createGgufBytes({ w }));
const assertChanged = (model) =>
  assertRejects(() => anymul.createWeights(model.tensor('w')), /changed since it was/, 'file');

const FILE_CHANGES = {
  truncated: (file) => writeFileSync(file, ''),
  'replaced by a rename': (file) => {
    writeFileSync(`${file}.new`, replacement);
    renameSync(`${file}.new`, file);
  },
  'overwritten with its size and mtime kept': (file) => {
    const { ctimeMs } = statSync(file);
    do {
      writeFileSync(file, replacement);
      utimesSync(file, 1, 1);
    } while (statSync(file).ctimeMs === ctimeMs); // the kernel's clock is coarse
  },
};
for (const [name, changeFile] of Object.entries(FILE_CHANGES)) {
  test(`a file that is ${name} after opening fails the upload`, async () => {
    const file = join(directory, 'changing.gguf');
    writeFileSync(file, original);
    utimesSync(file, 1, 1);
    const model = await Model.open(file);
    changeFile(file);
    await assertChanged(model);
  });
}

const RESOURCE_CHANGES = {
  ETag: (version) => ({ headers: { ETag: `"${version}"` } }),
  'Last-Modified': (version) => ({
    headers: { 'Last-Modified': new Date(1000 * version).toUTCString() },
  }),
  size: (version) => ({ size: original.length + version }),
};
for (const [name, describeVersion] of Object.entries(RESOURCE_CHANGES)) {
  test(`a URL whose ${name} changes after opening fails the upload`, async (t) => {
    let version = 0;
    const changing = createServer((request, response) => {
      const { headers, size = original.length } = describeVersion(version);
      const [first, last = size - 1] = request.headers.range.match(/\d+/g).map(Number);
      response.writeHead(206, { ...headers, 'Content-Range': `bytes ${first}-${last}/${size}` });
      response.end([original, replacement][version].subarray(first, last + 1));
    }).listen(0, '127.0.0.1');
    t.after(() => changing.close());
    await once(changing, 'listening');
    const model = await Model.open(`http://127.0.0.1:${changing.address().port}/`);
    await assertMultiplies(model.tensor('w'), small);
    version = 1;
    await assertChanged(model);
  });
}

test('a relative path, or a URL object, means what it did at Model.open()', async (t) => {
  const workingDirectory = process.cwd();
  t.after(() => process.chdir(workingDirectory));
  process.chdir(directory);
  const url = new URL(`${origin}/small.gguf`);
  const opening = [Model.open('small.gguf'), Model.open(url)];
  process.chdir(workingDirectory);
  url.pathname = '/absent.gguf';
  for (const model of await Promise.all(opening)) {
    await assertMultiplies(model.tensor('größe.weight'), small);
  }
});

test('an unknown name suggests the nearest, and a tensor of integers is rejected', async () => {
  const model = await Model.open(bytes);
  assert.throws(() => model.tensor('größe'), /did you mean 'größe.weight'/);
  assert.throws(() => model.tensor('counts'), { status: 'unsupported' });
});

test('a tensor of rank 5 is listed and rejected, and the others multiply', async () => {
  const dimensions = [2, 3, 4, 5, 6];
  const patch = { type: 'F32', dimensions, data: new Float32Array(720) };
  const model = await Model.open(createGgufBytes({ patch, small }));
  assert.deepEqual(model.entries[0], {
    ...{ name: 'patch', type: 'F32', multiplies: true },
    ...{ dimensions, sizeBytes: 2880 },
  });
  await assertRejects(() => model.tensor('patch'), /'patch'.*5/, 'unsupported');
  await assertMultiplies(model.tensor('small'), small);
});

test('tensors that overlap are listed and rejected, and the others multiply', async () => {
  const first = { ...createZeroTensor(2, 64), sizeBytes: 256 }; // its shape takes 512 bytes
  const model = await Model.open(
    createGgufBytes({ first, second: createZeroTensor(2, 64), small }),
  );
  assert.deepEqual(
    model.entries.map(({ name }) => name),
    ['first', 'second', 'small'],
  );
  await assertRejects(() => model.tensor('first'), /'first'.*512.*'second'/, 'file');
  await assertRejects(() => model.tensor('second'), /'second'.*'first'|'first'.*'second'/, 'file');
  await assertMultiplies(model.tensor('small'), small);
});

for (const isBigEndian of [false, true]) {
  test(`metadata of every type is exact, ${isBigEndian ? 'big' : 'little'}-endian`, async () => {
    const scalars = {
      Uint8: 255,
      Int8: -128,
      Uint16: 65535,
      Int16: -32768,
      Uint32: 2 ** 32 - 1,
      Int32: -(2 ** 31),
      Float32: Math.fround(1e-5),
      Float64: Math.PI,
      Bool: true,
      String: '\uFEFFgröße\0<b>',
      BigUint64: 2n ** 64n - 1n,
      BigInt64: -(2n ** 53n) - 1n,
    };
    const metadata = {
      ...Object.fromEntries(Object.entries(scalars).map((pair) => [pair[0], pair])),
      small: ['BigInt64', -5n],
      tokens: ['Array', ['String', ['a', '', 'ü']]],
      nested: [
        'Array',
        [
          'Array',
          [
            ['Int16', [-1, 2]],
            ['Bool', []],
            ['Bool', [false]],
          ],
        ],
      ],
    };
    const model = await Model.open(createGgufBytes({}, { metadata, isBigEndian }));
    assert.deepEqual(
      model.metadataKeys.map((key) => [key, model.getMetadata(key)]),
      Object.entries({
        ...scalars,
        small: -5,
        tokens: ['a', '', 'ü'],
        nested: [[-1, 2], [], [false]],
      }),
    );
    assert.equal(model.getMetadata('constructor'), undefined);
  });
}
