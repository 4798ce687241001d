import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const manifest = createRequire(import.meta.url).resolve("refold/package.json");

/** A file that the build made. It is found from the package's root, so that source and build agree. */
export function builtFile(path: string): string {
  return join(dirname(manifest), "dist", path);
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(manifest, "utf8")) as { version: string }).version;
}
