import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { loadRun } from "../../engine/load.js";
import type { ResumeOptions, StartOptions } from "../../engine/options.js";
import { newRunId } from "../../engine/start.js";
import { messageOf, RefoldError } from "../../errors.js";
import { LIMITS } from "../../limits.js";
import { builtFile } from "../../package.js";
import { decodeText, isRecord } from "../../text.js";
import { attend, untilSignal } from "../attend.js";
import { readJsonFile } from "../config.js";
import { type Connection, globalArguments, withEngine } from "../connect.js";
import { EXIT, EXIT_OF_STATUS } from "../exit.js";
import type { GlobalFlags } from "../flags.js";
import { headline, nextMoves } from "../report.js";
import { note, print, printJson } from "../terminal.js";

type RunFlags = GlobalFlags &
  Omit<StartOptions, "task" | "outputSchema" | "fallback"> & { outputSchema?: string; fallback?: string[] };

export function ownFlags<Flags extends GlobalFlags>({
  store: _store,
  config: _config,
  json: _json,
  inspect: _inspect,
  ...own
}: Flags): Omit<Flags, keyof GlobalFlags> {
  return own;
}

export function defaultSkillFolders(workspace: string): string[] {
  return [".agents", ".claude"]
    .map((folder) => join(workspace, folder, "skills"))
    .filter((folder) => existsSync(folder));
}

export async function run(flags: RunFlags, typed: string | undefined): Promise<number> {
  const given = typed ?? takeSwallowedTask([flags.skills ?? [], flags.fallback ?? []]);
  if (given === undefined)
    throw new RefoldError(
      "invalid_input",
      'The task is missing. Give it in quotes: refold run "fix the tests"',
    );
  const task = given === "-" ? await readStdin() : given;
  const outputSchema = flags.outputSchema === undefined ? undefined : readSchema(flags.outputSchema);

  return withEngine(flags, { drives: true }, async (connection) => {
    const { engine, config } = connection;
    const workspace = resolve(flags.workspace ?? config.workspace ?? ".");
    const skills = flags.skills ?? config.skills ?? defaultSkillFolders(workspace);
    const id = flags.id ?? newRunId();
    const options = { ...ownFlags(flags), id, task, workspace, skills, outputSchema };
    if (flags.detach) return detach(connection, (await engine.start(options)).id);
    return attend(connection, { id, isNew: true }, async () => {
      const started = await engine.start(options);
      note(`Run ${id}, in ${workspace}`, "dim");
      return started;
    });
  });
}

/** A flag that takes a list also takes a task that follows it, which is then the last such value typed. */
function takeSwallowedTask(lists: string[][]): string | undefined {
  const last = process.argv.findLast((word) => lists.some((list) => list.at(-1) === word));
  return lists.find((list) => list.length > 1 && list.at(-1) === last)?.pop();
}

async function readStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    bytes += chunk.length;
    // Enough to be over the limit in any encoding.
    if (bytes > 4 * LIMITS.taskChars) break;
  }
  return decodeText(Buffer.concat(chunks)).replace(/\r?\n$/, "");
}

function readSchema(file: string): Record<string, unknown> {
  const schema = readJsonFile(file, "output schema");
  if (isRecord(schema)) return schema;
  throw new RefoldError(
    "invalid_input",
    `The output schema ${file} must be a JSON object, such as {"type": "object"}.`,
  );
}

async function detach({ runtime, flags, command }: Connection, id: string): Promise<number> {
  const { settings } = (await loadRun(runtime.store, id)).state.run;
  const args = [builtFile("src/cli/bin.js"), "resume", id, ...globalArguments(flags)];
  spawn(process.execPath, args, { detached: true, stdio: "ignore" }).unref();
  if (!settings.yes)
    note(
      `Warning: without --yes, the run stops at the first call that needs approval. Go on with: ${command("approve", id)}`,
      "yellow",
    );
  note(`Follow it with: ${command("events", id, "--follow")}`, "dim");
  await (flags.json ? printJson({ id }) : print(id));
  return EXIT.success;
}

export async function resume(
  { all, ...flags }: GlobalFlags & ResumeOptions & { all?: boolean },
  typed: string | undefined,
): Promise<number> {
  const changes = ownFlags(flags);
  if ((typed === undefined) === (all === undefined)) {
    throw new RefoldError(
      "invalid_input",
      "Name one run, or give --all. `refold resume last` takes the newest.",
    );
  }
  if (all && Object.keys(changes).length > 0) {
    throw new RefoldError(
      "invalid_input",
      "--all resumes runs under their recorded settings. To change one's, resume it by its id.",
    );
  }
  return withEngine(flags, { drives: true }, async (connection) => {
    if (typed === undefined) return resumeAll(connection);
    const id = await connection.idOf(typed);
    return attend(connection, { id }, () => connection.engine.resume(id, changes));
  });
}

/** The exit code is that of the first run that did not succeed. */
async function resumeAll(connection: Connection): Promise<number> {
  void untilSignal(connection);
  const runs = await connection.engine.resumeAll();
  if (runs.length === 0) note("No run is interrupted, queued or due.");
  const results = await Promise.all(
    runs.map(async (run) => {
      const result = await run.result().catch((error) => {
        note(messageOf(error), "red");
        return run.show();
      });
      for (const line of [headline(result), ...nextMoves(result, connection.command)]) note(line);
      return result;
    }),
  );
  if (connection.flags.json) await printJson(results);
  return results.map(({ status }) => EXIT_OF_STATUS[status]).find(Boolean) ?? EXIT.success;
}
