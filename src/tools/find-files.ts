import { statSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { createContext, Script } from "node:vm";
import { z } from "zod";
import { codeOf, messageOf } from "../errors.js";
import { clip } from "../text.js";
import { browse } from "../workspace/browse.js";
import { pathToRead, type Scope, shown } from "./scope.js";
import { ok, optional, type Tool, ToolError, toolOf } from "./tool.js";

const LISTED = 500;
const MATCHES = 200;
const SEARCHED_BYTES = 10 * 1024 * 1024;
const PATTERN_TIMEOUT_MS = 2000;

const folder = optional(z.string().describe("Where to look. The default is the whole workspace"));

function locate(scope: Scope, path = ""): { real: string; isFolder: boolean } {
  const real = pathToRead(scope, path);
  const stats = statSync(real, { throwIfNoEntry: false });
  if (!stats) throw new ToolError("FileNotFound", `${path} does not exist.`);
  return { real, isFolder: stats.isDirectory() };
}

export function listFilesTool(scope: Scope): Tool {
  const description =
    "List the files under a folder, at any depth. Ignored folders are named but not entered.";
  return toolOf(
    { name: "list_files", description, input: z.object({ path: folder }), effect: "read" },
    ({ path }) => ({
      async run() {
        const { real, isFolder } = locate(scope, path);
        if (!isFolder) return ok(shown(scope, real));
        const lines: string[] = [];
        for (const { path, entry } of browse(scope.root, real, scope.hidden)) {
          if (lines.length === LISTED)
            return ok(
              `${lines.sort().join("\n")}\n[These are the nearest ${LISTED}. List a folder to see more of it.]`,
            );
          lines.push(shown(scope, path) + (entry.isDirectory() ? "/" : ""));
        }
        return ok(lines.sort().join("\n") || "(The folder is empty.)");
      },
    }),
  );
}

export function searchFilesTool(scope: Scope): Tool {
  const input = z.object({
    pattern: z.string().min(1).describe("A JavaScript regular expression"),
    path: folder,
  });
  const description =
    "Find the lines that match a pattern. Ignored and binary files, and those over 10 MB, are skipped.";
  return toolOf({ name: "search_files", description, input, effect: "read" }, ({ pattern, path }) => ({
    async run({ signal }) {
      const matchesIn = matcher(pattern);
      const found: string[] = [];
      for (const file of filesUnder(scope, path)) {
        signal.throwIfAborted();
        const lines = (await textOf(file)).split(/\r?\n/);
        for (const index of matchesIn(lines)) {
          if (found.length === MATCHES)
            return ok(
              `${found.join("\n")}\n[These are the first ${MATCHES}. Narrow the pattern or the path.]`,
            );
          found.push(`${shown(scope, file)}:${index + 1}: ${clip(lines[index] ?? "", 400)}`);
        }
      }
      return ok(found.join("\n") || "No matches.");
    },
  }));
}

function* filesUnder(scope: Scope, path: string | undefined): Generator<string> {
  const { real, isFolder } = locate(scope, path);
  if (!isFolder) return yield real;
  for (const found of browse(scope.root, real, scope.hidden)) {
    if (found.entry.isFile() && !found.ignored) yield found.path;
  }
}

async function textOf(file: string): Promise<string> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > SEARCHED_BYTES) return "";
    const bytes = await readFile(file);
    return bytes.subarray(0, 8192).includes(0) ? "" : bytes.toString();
  } catch {
    return "";
  }
}

/** A pattern that backtracks without end would freeze every run in the process. Only `vm` can interrupt one. */
function matcher(pattern: string): (lines: string[]) => number[] {
  let expression: RegExp;
  try {
    expression = new RegExp(pattern.replace(/^\(\?i\)/, ""), pattern.startsWith("(?i)") ? "i" : "");
  } catch (error) {
    throw new ToolError(
      "InvalidArguments",
      `${messageOf(error)}. Put a backslash before characters that are meant literally.`,
    );
  }
  const context = createContext({});
  const script = new Script("search()");
  return (lines) => {
    if (lines.length === 1 && lines[0] === "") return [];
    context.search = (): number[] => lines.flatMap((line, index) => (expression.test(line) ? [index] : []));
    try {
      return script.runInContext(context, { timeout: PATTERN_TIMEOUT_MS });
    } catch (error) {
      if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      throw new ToolError("Timeout", "The pattern takes too long to match. Use a simpler one.");
    }
  };
}
