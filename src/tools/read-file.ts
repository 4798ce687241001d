import { createReadStream, type Stats, statSync } from "node:fs";
import { z } from "zod";
import { pathToRead, type Scope } from "./scope.js";
import { ok, optional, type Tool, ToolError, toolOf } from "./tool.js";

const PAGE_LINES = 2000;
const PAGE_BYTES = 50 * 1024;
const NEWLINE = 0x0a;

const input = z.object({
  path: z.string().min(1),
  offset: optional(z.number().int().nonnegative().describe("The first line to read, from 1")),
  limit: optional(z.number().int().positive().describe("How many lines to read")),
});

/** Throws unless the path is a plain file. Opening a pipe would hang. */
export function expectFile(real: string, path: string): Stats {
  const stats = statSync(real, { throwIfNoEntry: false });
  if (!stats)
    throw new ToolError(
      "FileNotFound",
      `${path} does not exist (ENOENT: no such file). list_files shows what does.`,
    );
  if (stats.isDirectory())
    throw new ToolError("NotAFile", `${path} is a folder. list_files shows what it holds.`);
  if (!stats.isFile()) throw new ToolError("NotAFile", `${path} is not a plain file.`);
  return stats;
}

export function readFileTool(scope: Scope): Tool {
  const description = `Read a text file, at most ${PAGE_LINES} lines or 50 KB at a time.`;
  return toolOf({ name: "read_file", description, input, effect: "read" }, ({ path, offset, limit }) => ({
    async run({ signal }) {
      const real = pathToRead(scope, path);
      const { size } = expectFile(real, path);
      if (size === 0) return ok("(The file is empty.)");
      const first = Math.max(1, offset ?? 1);
      const { bytes, lines } = await readFrom(real, first, signal);
      if (first > lines) throw new ToolError("InvalidArguments", `${path} has only ${lines} lines.`);
      if (bytes.includes(0) && bytes.filter((byte) => byte === 0).length > 8) {
        throw new ToolError(
          "BinaryFile",
          `${path} is not text (${size} bytes). Use a command that understands its format.`,
        );
      }
      return { ...ok(page(bytes, first, Math.min(limit ?? PAGE_LINES, PAGE_LINES), lines)), paged: true };
    },
  }));
}

/** A little over a page of bytes from the given line on, and the count of all lines. The file may be huge. */
async function readFrom(
  real: string,
  first: number,
  signal: AbortSignal,
): Promise<{ bytes: Buffer; lines: number }> {
  let bytes = Buffer.alloc(0);
  let newlines = 0;
  let endsInNewline = false;
  for await (const chunk of createReadStream(real, {
    signal,
    highWaterMark: 1 << 20,
  }) as AsyncIterable<Buffer>) {
    let start = newlines >= first - 1 ? 0 : undefined;
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) {
      if (++newlines === first - 1) start = at + 1;
    }
    if (start !== undefined && bytes.length <= PAGE_BYTES) {
      bytes = Buffer.concat([bytes, chunk.subarray(start, start + PAGE_BYTES + 1)]);
    }
    endsInNewline = chunk.at(-1) === NEWLINE;
  }
  return { bytes, lines: newlines + (endsInNewline ? 0 : 1) };
}

function page(bytes: Buffer, first: number, limit: number, lines: number): string {
  let end = 0;
  let taken = 0;
  while (taken < limit && end < bytes.length) {
    const next = bytes.indexOf(NEWLINE, end) + 1 || bytes.length;
    if (next > PAGE_BYTES) break;
    end = next;
    taken += 1;
  }
  const last = first + Math.max(1, taken) - 1;
  const goOn = last < lines ? ` Go on with offset ${last + 1}.` : "";
  if (taken === 0) {
    return `${bytes.toString("utf8", 0, PAGE_BYTES)}\n[Line ${first} of ${lines} is cut at 50 KB. A shell command can show the rest.${goOn}]`;
  }
  const text = bytes.toString("utf8", 0, end);
  if (first === 1 && last === lines) return text;
  return `${text}${text.endsWith("\n") ? "" : "\n"}[Lines ${first}-${last} of ${lines}.${goOn}]`;
}
