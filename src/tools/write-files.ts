import { existsSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { replaceFile } from "../durable-file.js";
import { sha256 } from "../events/stored.js";
import { plural } from "../text.js";
import { expectFile } from "./read-file.js";
import { pathToWrite, type Scope } from "./scope.js";
import { type Execution, ok, type Tool, ToolError, type ToolResult, toolOf, type ValidCall } from "./tool.js";

const LARGEST_FILE_BYTES = 50 * 1024 * 1024;
const traits = { effect: "unsafe", writesFiles: true } as const;

export function writeFileTool(scope: Scope): Tool {
  const input = z.object({ path: z.string().min(1), content: z.string() });
  const description = "Create a file, or replace all of it. Missing folders are made.";
  return toolOf({ name: "write_file", description, input, ...traits }, ({ path, content }) =>
    replacing(scope, path, `Wrote ${plural(Buffer.byteLength(content), "byte")} to ${path}.`, () =>
      Buffer.from(content),
    ),
  );
}

export function editFileTool(scope: Scope): Tool {
  const input = z.object({
    path: z.string().min(1),
    old: z.string().min(1).describe("The exact text to replace. It must occur once"),
    new: z.string(),
  });
  const description = "Replace one piece of text in a file.";
  return toolOf({ name: "edit_file", description, input, ...traits }, (edit) =>
    replacing(scope, edit.path, `Edited ${edit.path}.`, (real) => {
      expectFile(real, edit.path);
      return edited(readFileSync(real), edit);
    }),
  );
}

/** The digests in the plan tell, after a crash, whether the file was replaced. */
function replacing(
  scope: Scope,
  path: string,
  done: string,
  contentFor: (real: string) => Buffer,
): ValidCall {
  const digestNow = (real: string): string | null => {
    if (!existsSync(real)) return null;
    if (expectFile(real, path).size > LARGEST_FILE_BYTES) {
      throw new ToolError("FileTooLarge", `${path} is over 50 MB. Change it with a shell command.`);
    }
    return sha256(readFileSync(real));
  };
  const run = async ({ callId }: Execution): Promise<ToolResult> => {
    const real = pathToWrite(scope, path);
    const content = contentFor(real);
    const mode = statSync(real, { throwIfNoEntry: false })?.mode;
    mkdirSync(dirname(real), { recursive: true });
    replaceFile(real, content, { mode: mode === undefined ? undefined : mode & 0o7777, tag: callId });
    return ok(done);
  };
  return {
    plan() {
      const real = pathToWrite(scope, path);
      return { from: digestNow(real), to: sha256(contentFor(real)) };
    },
    run,
    async recover(execution) {
      const real = pathToWrite(scope, path);
      rmSync(join(dirname(real), `.refold-${execution.callId}.tmp`), { force: true });
      const found = digestNow(real);
      if (found === execution.plan.to) return ok(done);
      if (found !== execution.plan.from)
        return { outcome: "unknown", output: `${path} has been changed since.` };
      execution.signal.throwIfAborted();
      return run(execution);
    },
  };
}

/** Works on bytes, so that all outside the match stays as it is: BOM, line ends, even invalid UTF-8. */
function edited(file: Buffer, edit: { path: string; old: string; new: string }): Buffer {
  const crlf = (text: string): string => text.replace(/\r?\n/g, "\r\n");
  const exact = edit.old.replace(/^\uFEFF(?=.)/s, "");
  const places = [...new Set([crlf(exact), exact])].flatMap((form) => placesOf(file, Buffer.from(form)));
  // Where the text starts with a line end, both forms match the same place.
  const [match, ...others] = places.filter(
    (place, index) => places.findIndex(({ end }) => end === place.end) === index,
  );
  if (!match) {
    throw new ToolError(
      "NoMatch",
      `The old text is not in ${edit.path}. Read the file, and copy the text exactly.`,
    );
  }
  if (others.length > 0) {
    const times = plural(others.length + 1, "time");
    throw new ToolError(
      "AmbiguousMatch",
      `The old text is in ${edit.path} at least ${times}. Add nearby text to make it unique.`,
    );
  }
  const ahead = file.indexOf("\n", match.start);
  const lineEnd = ahead >= 0 ? ahead : file.lastIndexOf("\n");
  const text = exact === edit.old ? edit.new : edit.new.replace(/^\uFEFF/, "");
  const replacement = file[lineEnd - 1] === 0x0d ? crlf(text) : text;
  return Buffer.concat([file.subarray(0, match.start), Buffer.from(replacement), file.subarray(match.end)]);
}

function placesOf(file: Buffer, text: Buffer): { start: number; end: number }[] {
  const places: { start: number; end: number }[] = [];
  for (
    let start = file.indexOf(text);
    start >= 0 && places.length < 100;
    start = file.indexOf(text, start + 1)
  ) {
    places.push({ start, end: start + text.length });
  }
  return places;
}
