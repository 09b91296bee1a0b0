// Reads ranges of Blobs, URLs, local files and arrays alike.
import type { BigIntStats } from 'node:fs';
import { getClassName } from './arrays.js';
import { AnymulError, requireArgument, rethrowAs } from './error.js';
import { getBytes } from './gpu.js';

/** Bytes that are read a range at a time. Several reads may be under way at once. */
export interface ByteSource {
  /** For messages. */
  readonly name?: string;
  readonly size: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

/** A string is a URL, or in Node a path unless it starts with `http:` or `https:`. */
export type Source = Blob | URL | string | ArrayBufferView | ByteSource;

/** Not imported, so that bundlers for browsers need not know of it. */
function getFileSystem(): typeof import('node:fs/promises') | undefined {
  return globalThis.process?.getBuiltinModule?.('node:fs/promises');
}

function isLocal(location: URL | string): boolean {
  return typeof location === 'string' ? !/^https?:/i.test(location) : location.protocol === 'file:';
}

async function fetchResponse(url: URL | string, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  if (!response.ok) {
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  }
  return response;
}

export async function readFile(url: URL): Promise<BufferSource> {
  const files = isLocal(url) && getFileSystem();
  const bytes = files
    ? files.readFile(url)
    : fetchResponse(url).then((fullResponse) => fullResponse.arrayBuffer());
  return bytes.catch(rethrowAs('file', `cannot read ${url}`));
}

async function requestRange(url: URL | string, range: string): Promise<Response> {
  const response = await fetchResponse(url, { headers: { Range: `bytes=${range}` } });
  if (response.status !== 206) {
    await response.body?.cancel();
    throw new Error('the server ignores Range requests; fetch the file and pass its Blob instead');
  }
  return response;
}

/** Offsets that came from one version of a file must not be applied to another. */
function checkUnchanged(openedVersion: string, currentVersion: string): void {
  if (currentVersion !== openedVersion) {
    throw new Error(
      `it has changed since it was opened, from (${openedVersion}) to (${currentVersion})`,
    );
  }
}

/** Compared here rather than sent as If-Match, which would need a CORS preflight. */
function getResponseVersion({ headers }: Response): string {
  const validator = headers.has('ETag') ? 'ETag' : 'Last-Modified';
  const size = headers.get('Content-Range')?.split('/')[1];
  return `${validator} ${headers.get(validator) ?? 'unknown'}, size ${size ?? 'unknown'}`;
}

/** Unlike mtime, ctime cannot be restored after a write. */
function getFileVersion({ ino, size, ctimeNs }: BigIntStats): string {
  return `inode ${ino}, size ${size}, ctime ${ctimeNs} ns`;
}

/** The size comes from Content-Length, which other origins show without being configured to. */
async function openUrl(location: URL | string): Promise<ByteSource> {
  const { url } = new Request(location); // absolute, since the page's base URL may change
  const fullResponse = await requestRange(url, '0-');
  await fullResponse.body?.cancel();
  const size =
    fullResponse.headers.get('Content-Range')?.split('/')[1] ??
    fullResponse.headers.get('Content-Length');
  if (!Number(size)) {
    throw new Error('the server sends neither Content-Range nor Content-Length');
  }
  return {
    size: Number(size),
    async read(offset, length) {
      const response = await requestRange(url, `${offset}-${offset + length - 1}`);
      const bytes = new Uint8Array(await response.arrayBuffer());
      checkUnchanged(getResponseVersion(fullResponse), getResponseVersion(response));
      return bytes;
    },
  };
}

async function openLocation(location: URL | string): Promise<ByteSource> {
  const files = isLocal(location) && getFileSystem();
  if (!files) {
    return openUrl(location);
  }
  // Absolute before the first await, since the working directory may change.
  const path = process.getBuiltinModule('node:fs').realpathSync.native(location);
  const opened = await files.stat(path, { bigint: true });
  return {
    size: Number(opened.size),
    async read(offset, length) {
      const file = await files.open(path);
      try {
        const { buffer, bytesRead } = await file.read(new Uint8Array(length), 0, length, offset);
        checkUnchanged(getFileVersion(opened), getFileVersion(await file.stat({ bigint: true })));
        return buffer.subarray(0, bytesRead);
      } finally {
        await file.close();
      }
    },
  };
}

async function openByteSource(source: Source): Promise<ByteSource> {
  if (typeof source === 'string' || source instanceof URL) {
    return openLocation(source);
  }
  if (source instanceof Blob) {
    return {
      size: source.size,
      read: async (offset, length) =>
        new Uint8Array(await source.slice(offset, offset + length).arrayBuffer()),
    };
  }
  if (ArrayBuffer.isView(source)) {
    return {
      size: source.byteLength,
      read: async (offset, length) => getBytes(source).subarray(offset, offset + length),
    };
  }
  requireArgument(
    source?.read,
    'data must be a Blob, a URL, a path, a typed array or a ByteSource',
  );
  return source;
}

/** Its reads yield all that was asked for, or fail with the source's name. */
export async function openSource(source: Source): Promise<Required<ByteSource>> {
  const isLocation = typeof source === 'string' || source instanceof URL;
  const name = isLocation ? String(source) : ((source as ByteSource)?.name ?? 'the data');
  const rethrow = rethrowAs('file', `cannot read ${name}`);
  const opened = await openByteSource(source).catch(rethrow);
  return {
    name,
    size: opened.size,
    async read(offset, length) {
      const bytes = length ? await opened.read(offset, length).catch(rethrow) : new Uint8Array();
      const className = getClassName(bytes);
      requireArgument(
        className === 'Uint8Array',
        `read() of ${name} must yield a Uint8Array, not ${className}`,
      );
      if (bytes.length !== length) {
        throw new AnymulError('file', `${name} gave ${bytes.length} bytes instead of ${length}`);
      }
      return bytes;
    },
  };
}
