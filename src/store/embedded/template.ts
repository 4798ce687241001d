import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { createTar, parseTar } from "nanotar";
import { syncPath } from "../../base/durable-file.js";
import { builtFile } from "../../base/package.js";

/** A file, or with no content a folder. */
export interface TemplateEntry {
  path: string;
  content?: Uint8Array;
}

/** A gzipped tar of an empty, migrated database, made at build time since initdb takes seconds. */
export const TEMPLATE_FILE = builtFile("store-template.gz");

export function packTemplate(folder: string): Buffer {
  const files = (readdirSync(folder, { recursive: true }) as string[]).sort().map((name) => {
    const path = join(folder, name);
    return { name, data: statSync(path).isFile() ? readFileSync(path) : undefined };
  });
  return gzipSync(createTar(files, { attrs: { mtime: 0 } }), { level: 9 });
}

export function readTemplate(): TemplateEntry[] {
  return parseTar(gunzipSync(readFileSync(TEMPLATE_FILE))).map(({ name, type, data }) => ({
    path: name,
    content: type === "file" ? (data ?? new Uint8Array()) : undefined,
  }));
}

/** Builds the database aside and renames it into place, so that a kill leaves all of it or none. */
export async function createFromTemplate(target: string): Promise<void> {
  const entries = readTemplate();
  const aside = `${target}.new`;
  rmSync(aside, { recursive: true, force: true });
  mkdirSync(aside, { mode: 0o700 });
  for (const { path, content } of entries) {
    if (content) writeFileSync(join(aside, path), content, { mode: 0o600 });
    else mkdirSync(join(aside, path), { mode: 0o700 });
  }
  // Syncs that overlap share the filesystem's journal commits.
  const unsynced = [aside, ...entries.map(({ path }) => join(aside, path))];
  const syncAll = async (): Promise<void> => {
    for (let path = unsynced.pop(); path; path = unsynced.pop()) {
      const file = await open(path, "r");
      await file.sync().finally(() => file.close());
    }
  };
  await Promise.all(Array.from({ length: 8 }, syncAll));
  renameSync(aside, target);
  syncPath(dirname(target));
}
