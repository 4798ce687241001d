import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const manifest = createRequire(import.meta.url).resolve("refold/package.json");

export function packageFile(path: string): string {
  return join(dirname(manifest), path);
}

/** A file that the build made. It is found from the package's root, so that source and build agree. */
export function builtFile(path: string): string {
  return packageFile(join("dist", path));
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(manifest, "utf8")) as { version: string }).version;
}

/**
 * The files that are read by a computed path. A file tracer, such as that of a Next.js `standalone` build,
 * copies only those that it finds spelt out like this. The paths are from `dist/lib`.
 */
void [
  new URL("../fingerprint", import.meta.url),
  new URL("../store-template.gz", import.meta.url),
  new URL("./wrapper.js", import.meta.url),
  new URL("../../../fs-native-extensions/prebuilds", import.meta.url),
  new URL("../../../@electric-sql/pglite/dist/pglite.wasm", import.meta.url),
];
