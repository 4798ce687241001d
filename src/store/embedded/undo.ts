import * as fs from "node:fs";
import { join } from "node:path";

/** The parts of Emscripten's NODEFS that its types leave out. */
export interface NodeFilesystem {
  realPath(node: unknown): string;
  node_ops: Record<"setattr" | "mknod" | "rename" | "unlink" | "rmdir", Operation>;
  stream_ops: Record<"setattr" | "write", Operation> & {
    open: (stream: Stream) => void;
    fsync?: (stream: Stream) => number;
  };
}

export interface Stream {
  nfd?: number;
  node: object;
}

export type Operation = (...args: never[]) => unknown;
type Step = () => void;

const MAX_BYTES = 64 * 1024 * 1024;

/**
 * PostgreSQL writes as it starts and even as it reads, before it can know that its files are damaged.
 * This remembers how to take those writes back, until the first commit makes them count.
 */
export class Undo {
  #steps: Step[] | undefined = [];
  #bytes = 0;

  watch(nodefs: NodeFilesystem): void {
    const { realPath, node_ops: nodes, stream_ops: streams } = nodefs;
    const resize = (node: unknown, { size }: { size?: number }): Step[] =>
      size === undefined ? [] : [this.#keep(realPath(node), size)];
    this.#before(nodes, "setattr", resize);
    this.#before(streams, "setattr", ({ node }: Stream, change: object) => resize(node, change));
    this.#before(
      streams,
      "write",
      ({ node }: Stream, _b: unknown, _o: number, length: number, at: number) => [
        this.#keep(realPath(node), at, length),
      ],
    );
    this.#before(nodes, "mknod", (parent: unknown, name: string) => [
      this.#keep(join(realPath(parent), name)),
    ]);
    this.#before(nodes, "unlink", (parent: unknown, name: string) => [
      this.#keep(join(realPath(parent), name)),
    ]);
    this.#before(nodes, "rename", (node: unknown, parent: unknown, name: string) => {
      const [from, to] = [realPath(node), join(realPath(parent), name)];
      return [this.#keep(to), (): void => fs.renameSync(to, from)];
    });
  }

  forget(): void {
    this.#steps = undefined;
  }

  get isPossible(): boolean {
    return this.#steps !== undefined;
  }

  /** Newest first, so that a kill on the way leaves a state that the files have been in before. */
  apply(): void {
    for (const step of this.#steps?.reverse() ?? []) step();
    this.forget();
  }

  #before<Name extends string>(
    operations: Record<Name, Operation>,
    name: Name,
    plan: (...args: never[]) => Step[],
  ): void {
    const operation = operations[name];
    operations[name] = (...args): unknown => {
      let steps: Step[] = [];
      try {
        if (this.#steps) steps = plan(...args);
      } catch {
        this.forget();
      }
      const result = operation(...args);
      this.#steps?.push(...steps);
      return result;
    };
  }

  /** What puts back a file's size and this part of it, or its absence. */
  #keep(path: string, at = 0, length = Number.POSITIVE_INFINITY): Step {
    const size = fs.statSync(path, { throwIfNoEntry: false })?.size;
    if (size === undefined) return () => fs.rmSync(path, { force: true, recursive: true });
    const kept = Math.max(0, Math.min(length, size - at));
    this.#bytes += kept;
    if (this.#bytes > MAX_BYTES) throw new RangeError("Too much to take back.");
    const bytes = Buffer.alloc(kept);
    if (kept > 0) withFile(path, fs.constants.O_RDONLY, (fd) => fs.readSync(fd, bytes, 0, kept, at));
    return () =>
      withFile(path, fs.constants.O_WRONLY | fs.constants.O_CREAT, (fd) => {
        fs.writeSync(fd, bytes, 0, kept, at);
        fs.ftruncateSync(fd, size);
      });
  }
}

function withFile(path: string, flags: number, use: (fd: number) => unknown): void {
  const fd = fs.openSync(path, flags, 0o600);
  try {
    use(fd);
  } finally {
    fs.closeSync(fd);
  }
}
