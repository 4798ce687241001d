import { fdatasyncSync } from "node:fs";
import { MemoryFS, type PGlite } from "@electric-sql/pglite";
import { NodeFS } from "@electric-sql/pglite/nodefs";
import { syncPath } from "../../durable-file.js";
import { codeOf } from "../../errors.js";
import type { TemplateEntry } from "./template.js";

type Options = Parameters<NodeFS["init"]>[1];
type Module = PGlite["Module"];
type Prepared = { emscriptenOpts: Options };

/** The parts of Emscripten's NODEFS that its types leave out. */
interface NodeFilesystem {
  stream_ops: { fsync?: (stream: { nfd?: number; node: unknown }) => number };
  realPath(node: unknown): string;
}

const PGDATA = "/pglite/data";
/** Emscripten numbers errors as WASI does. */
const ERRNO = { EIO: 29, ENOSPC: 51 };

function beforeRun({ emscriptenOpts }: Prepared, hook: (module: Module) => void): Prepared {
  return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), hook] } };
}

/** PGlite's own NodeFS turns fsync into nothing. */
export class SyncingFS extends NodeFS {
  override async init(pg: PGlite, options: Options): Promise<Prepared> {
    return beforeRun(await super.init(pg, options), (module) => {
      const nodefs = (module as unknown as { NODEFS: NodeFilesystem }).NODEFS;
      nodefs.stream_ops.fsync = (stream) => {
        try {
          // Folders are opened without a descriptor.
          if (stream.nfd === undefined) syncPath(nodefs.realPath(stream.node));
          else fdatasyncSync(stream.nfd);
          return 0;
        } catch (error) {
          return codeOf(error) === "ENOSPC" ? ERRNO.ENOSPC : ERRNO.EIO;
        }
      };
    });
  }
}

/** A database in memory that starts from the template. */
export class SeededFS extends MemoryFS {
  constructor(private readonly entries: TemplateEntry[]) {
    super();
  }

  override async init(pg: PGlite, options: Options): Promise<Prepared> {
    return beforeRun(await super.init(pg, options), ({ FS }) => {
      FS.mkdirTree(PGDATA, 0o700);
      for (const { path, content } of this.entries) {
        if (content) FS.writeFile(`${PGDATA}/${path}`, content);
        else FS.mkdir(`${PGDATA}/${path}`, 0o700);
      }
    });
  }
}
