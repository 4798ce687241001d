/** Notices that a store's files are replaced while it is open, as when a backup is restored over it. */
import { closeSync, existsSync, fstatSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { isOpenAt } from "../../base/file-lock.js";
import type { NodeFilesystem, Operation, Stream } from "./undo.js";

/** PostgreSQL rewrites this file in place whenever it starts, stops or checkpoints. */
function controlFile(data: string): string {
  return join(data, "global", "pg_control");
}

/** Tells a database's folder from any other at its path. It keeps a file open, so that its inode is not used again. */
export class FolderPin {
  readonly #path: string;
  #fd: number | undefined;

  constructor(data: string) {
    this.#path = controlFile(data);
    // Without the file the database is damaged, which PostgreSQL will say.
    if (existsSync(this.#path)) this.#fd = openSync(this.#path, "r");
  }

  get isInPlace(): boolean {
    return this.#fd === undefined || isOpenAt(this.#fd, this.#path);
  }

  release(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}

/** The change time is left out, since a chmod or a backup's hard link moves it. */
function stampOf(file: string | number): string | undefined {
  try {
    const { ino, size, mtimeMs } = typeof file === "number" ? fstatSync(file) : statSync(file);
    return `${ino} ${size} ${mtimeMs}`;
  } catch {
    return undefined;
  }
}

export function controlStamp(data: string): string | undefined {
  return stampOf(controlFile(data));
}

/**
 * PostgreSQL reaches some files by descriptor and others by path, so after a replacement it would
 * commit to the old folder and checkpoint into the new one. This stops each of its writes from then on.
 * A copy over the top keeps the folder, so each file must also be as PostgreSQL last left it.
 */
export class ReplacementGuard {
  /** It keeps a new control file from getting the old one's inode, and so its stamp. */
  readonly #pin: FolderPin;
  readonly #stamps = new WeakMap<object, string | undefined>();
  readonly #controlFile: string;
  #control: string | undefined;
  #isReplaced = false;

  constructor(data: string) {
    this.#controlFile = controlFile(data);
    this.#pin = new FolderPin(data);
    this.#control = controlStamp(data);
  }

  get isReplaced(): boolean {
    this.#isReplaced ||= stampOf(this.#controlFile) !== this.#control;
    return this.#isReplaced;
  }

  /** `refusal` makes the error that PostgreSQL sees. */
  watch({ realPath, node_ops: nodes, stream_ops: streams }: NodeFilesystem, refusal: () => unknown): void {
    const guard = <Name extends string>(
      operations: Record<Name, Operation>,
      name: Name,
      fileOf?: (target: never) => Stream,
    ): void => {
      const operation = operations[name];
      operations[name] = (...args): unknown => {
        const { node, nfd } = fileOf?.(args[0] as never) ?? {};
        const path = node ? realPath(node) : "";
        const isKnown = node !== undefined && this.#stamps.has(node);
        this.#isReplaced ||= isKnown ? stampOf(path) !== this.#stamps.get(node) : this.isReplaced;
        if (this.#isReplaced) throw refusal();
        try {
          return operation(...args);
        } finally {
          if (node) this.#stamps.set(node, stampOf(nfd ?? path));
          if (node && path.endsWith("/pg_control")) this.#control = this.#stamps.get(node);
        }
      };
    };
    for (const name of ["mknod", "rename", "unlink", "rmdir"] as const) guard(nodes, name);
    guard(nodes, "setattr", (node: object) => ({ node }));
    for (const name of ["setattr", "write"] as const) guard(streams, name, (stream: Stream) => stream);

    const { open } = streams;
    streams.open = (stream): void => {
      open(stream);
      const { node, nfd } = stream;
      if (nfd !== undefined && !this.#stamps.has(node)) this.#stamps.set(node, stampOf(nfd));
    };
  }

  release(): void {
    this.#pin.release();
  }
}
