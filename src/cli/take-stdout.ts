import { Writable } from "node:stream";

/** Returns the real stdout, for a protocol. Whatever else is printed, as by a module of tools, goes to stderr. */
export function takeStdout(): Writable {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return new Writable({ write: (chunk, _encoding, done) => void write(chunk, () => done()) });
}

/** Runs a user's code whose banners must not end up in an export or in `--json`. */
export async function printingToStderr<T>(load: () => Promise<T>): Promise<T> {
  const { write } = process.stdout;
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return load().finally(() => {
    process.stdout.write = write;
  });
}
