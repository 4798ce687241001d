import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { exportLines, importFile, streamNames } from "../../engine/index.js";
import { RefoldError } from "../../errors.js";
import { plural } from "../../text.js";
import { expectNamedStore, whichStore, withEngine } from "../connect.js";
import type { GlobalFlags } from "../flags.js";
import { note, print, printJson, printRaw } from "../terminal.js";

export function exportRuns(
  flags: GlobalFlags & { all?: boolean; files?: boolean },
  typed: string | undefined,
): Promise<void> {
  if ((typed === undefined) === (flags.all === undefined))
    throw new RefoldError("invalid_input", "Name one run, or give --all.");
  return withEngine(flags, {}, async (connection) => {
    const { store } = connection.runtime;
    await expectNamedStore(connection);
    const streams = typed === undefined ? streamNames(store) : [await connection.idOf(typed)];
    if (!(await store.exists()))
      note(`Warning: there are no runs to export. ${await whichStore(connection)}`, "yellow");
    if (flags.files)
      note("Warning: this export holds the workspace's files verbatim, and they may hold secrets.", "yellow");
    else if (flags.all) note("This backup has no snapshots of files. --files adds them.", "dim");
    for await (const line of exportLines(store, streams, flags)) {
      if (!(await printRaw(line)))
        throw new RefoldError("unexpected", "The export is incomplete: its output could not be written.");
    }
  });
}

export function importRuns(flags: GlobalFlags, file: string): Promise<void> {
  return asFile(file, (path) =>
    withEngine(flags, { creates: true }, async ({ runtime }) => {
      const { imported, skipped, warnings } = await importFile(runtime.store, path);
      note(
        `Imported ${plural(imported.length, "run")}.${skipped.length > 0 ? ` The store already had ${skipped.length}.` : ""}`,
      );
      for (const warning of warnings) note(`Warning: ${warning}`, "yellow");
      if (flags.json) await printJson({ imported, skipped, warnings });
      else for (const id of imported) await print(id);
    }),
  );
}

/** An import reads its file more than once, so a pipe is first copied into one. */
async function asFile(file: string, use: (path: string) => Promise<void>): Promise<void> {
  if (file !== "-" && !statSync(file, { throwIfNoEntry: false })?.isFIFO()) return use(file);
  const folder = mkdtempSync(join(tmpdir(), "refold-import-"));
  try {
    await pipeline(
      file === "-" ? process.stdin : createReadStream(file),
      createWriteStream(join(folder, "stdin")),
    );
    await use(join(folder, "stdin"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
