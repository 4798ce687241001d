import { statSync } from "node:fs";
import { replayFile } from "../../engine/archive/read.js";
import type { RunResult } from "../../state/result.js";
import { plural } from "../../text.js";
import type { GlobalFlags } from "../flags.js";
import { overview } from "../report.js";
import { note, print, printJson } from "../terminal.js";

type Flags = GlobalFlags & { at?: number };

export async function replay(flags: Flags, target: string): Promise<void> {
  const isFile = /\/|\.jsonl?$/.test(target) || statSync(target, { throwIfNoEntry: false })?.isFile();
  const result = isFile
    ? (await replayFile(target, { at: flags.at })).result
    : await replayStored(flags, target);
  note(`Replayed ${plural(result.seq, "event")}: every hash, state and request digest matches.`, "green");
  await (flags.json ? printJson(result) : print(overview(result)));
}

/** The engine is loaded only here, since a file needs neither a store nor a config. */
async function replayStored(flags: Flags, typed: string): Promise<RunResult> {
  const { withEngine } = await import("../connect.js");
  return withEngine(flags, {}, async ({ engine, idOf }) =>
    engine.replay(await idOf(typed), { at: flags.at }),
  );
}
