import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RefoldError } from "../errors.js";
import type { Backend } from "./backend.js";
import { Database } from "./embedded/database.js";

/** The same database with nothing on disk, for one process. */
export async function memoryBackend(): Promise<Backend> {
  let database: Database | undefined = await Database.inMemory();
  const folder = mkdtempSync(join(tmpdir(), "refold-memory-"));
  const held = new Set<string>();
  return {
    folder,
    inMemory: true,
    async run(statements) {
      if (!database) throw new RefoldError("engine_closed", "The engine is closed. Open another one.");
      return database.run(statements);
    },
    publish() {},
    onNotice() {},
    async tryHold(name) {
      if (held.has(name)) return undefined;
      held.add(name);
      return async () => void held.delete(name);
    },
    isHeld: async (name) => held.has(name),
    async close() {
      const closing = database?.close();
      database = undefined;
      await closing;
      // What a cleanup moved aside may be someone's only copy.
      const hasAside = existsSync(join(folder, "aside"));
      rmSync(hasAside ? join(folder, "spool") : folder, { recursive: true, force: true });
    },
  };
}
