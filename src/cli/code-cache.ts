/**
 * Loads the binary's chunks with the code that V8 compiled for them in earlier starts, which saves a fifth of a short
 * command. The chunks are CommonJS, since Node 20 can cache no ES module.
 */
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize, serialize } from "node:v8";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { replaceFile } from "../base/durable-file.js";
import { runtimeFolder } from "../base/folders.js";

/** By a chunk's name. `checksum` is of the source and the code, since V8 checks only the source's length. */
type Cache = Map<string, { checksum: number; code: Buffer }>;

const folder = import.meta.dirname;
const nodeRequire = createRequire(import.meta.url);

/** What a chunk has in scope. The build makes it use the last two in place of `import()` and `import.meta.url`. */
const SCOPE = {
  require: (name: string): unknown => (name.startsWith("./") ? loadChunk(name) : nodeRequire(name)),
  importModule: (url: string): Promise<unknown> => import(url),
  urlOf: (name: string): string => pathToFileURL(nodeRequire.resolve(name)).href,
};

const cacheFile = (): string => join(runtimeFolder(), `code-${process.version}-${crc32(folder)}`);
const cache: Cache = ifPossible(() => deserialize(readFileSync(cacheFile()))) ?? new Map();
const chunks = new Map<string, { exports: object; script: Script; sourceSum: number }>();

export function loadChunk<Exports>(name: string): Exports {
  const known = chunks.get(name);
  if (known) return known.exports as Exports;
  const filename = join(folder, name);
  const source = readFileSync(filename);
  const [sourceSum, cached] = [crc32(source), cache.get(name)];
  const script = new Script(`"use strict"; ((exports, { ${Object.keys(SCOPE)} }) => {${source}\n})`, {
    filename,
    cachedData: cached && crc32(cached.code, sourceSum) === cached.checksum ? cached.code : undefined,
  });
  const exports = {};
  chunks.set(name, { exports, script, sourceSum });
  script.runInThisContext()(exports, SCOPE);
  return exports as Exports;
}

/** V8 compiles a function at its first call, so this comes last. It writes only if some chunk had no cache. */
export function saveCache(): void {
  if ([...chunks.values()].every(({ script }) => script.cachedDataRejected === false)) return;
  for (const name of cache.keys()) if (!existsSync(join(folder, name))) cache.delete(name);
  for (const [name, { script, sourceSum }] of chunks) {
    const code = script.createCachedData();
    cache.set(name, { checksum: crc32(code, sourceSum), code });
  }
  ifPossible(() => replaceFile(cacheFile(), serialize(cache)));
}

/** Without a cache, a command is only slower. */
function ifPossible<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
