import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import ignore, { type Ignore } from "ignore";
import { z } from "zod";
import { onDisk } from "./names.js";

const storedRules = z.object({
  /** Ignore files from outside the workspace, outermost first, each with the way from its folder to the workspace. */
  above: z.array(z.tuple([z.string(), z.string()])),
  /** Each `.gitignore`, by its folder. */
  within: z.array(z.tuple([z.string(), z.string()])),
  /** What was unstored at first stays so under any name. */
  identities: z.array(z.string()),
});

function matcherOf(text: string): Ignore {
  return ignore({ allowRelativePaths: true, ignorecase: false }).add(text);
}

function textOf(file: string): string {
  try {
    return statSync(onDisk(file)).isFile() ? readFileSync(onDisk(file), "utf8") : "";
  } catch {
    return "";
  }
}

/** The checkout that the folder lies in. */
export function gitRootOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return folder === dirname(folder) ? undefined : gitRootOf(dirname(folder));
}

function ignoreFilesAbove(root: string): [string, string][] {
  const top = gitRootOf(root);
  if (top === undefined) return [];
  const files: [string, string][] = [];
  for (let folder = root; folder !== top; ) {
    folder = dirname(folder);
    files.unshift([`${relative(folder, root)}/`, textOf(join(folder, ".gitignore"))]);
  }
  files.unshift([top === root ? "" : `${relative(top, root)}/`, textOf(join(top, ".git/info/exclude"))]);
  // Someone who works in an ignored folder cares about what is in it.
  return files.some(([way, text]) => way !== "" && matcherOf(text).ignores(way)) ? [] : files;
}

/** What snapshots leave out. It is learnt during a run's first snapshot, and frozen from then on. */
export class Rules {
  readonly #above: [string, Ignore][];
  readonly #within: Map<string, Ignore>;
  readonly identities: Set<string>;

  private constructor(
    private readonly stored: z.infer<typeof storedRules>,
    private learns: { patterns: boolean; identities: boolean },
  ) {
    this.#above = stored.above.map(([way, text]) => [way, matcherOf(text)]);
    this.#within = new Map(stored.within.map(([folder, text]) => [folder, matcherOf(text)]));
    this.identities = new Set(stored.identities);
  }

  static toLearn(root: string): Rules {
    return new Rules(
      { above: ignoreFilesAbove(root), within: [], identities: [] },
      { patterns: true, identities: true },
    );
  }

  /** In another folder the patterns still hold, but the files are others. */
  static thaw(bytes: Buffer, { elsewhere } = { elsewhere: false }): Rules {
    const stored = storedRules.parse(JSON.parse(bytes.toString()));
    return new Rules(elsewhere ? { ...stored, identities: [] } : stored, {
      patterns: false,
      identities: elsewhere,
    });
  }

  freeze(): string {
    this.learns = { patterns: false, identities: false };
    return JSON.stringify({ ...this.stored, identities: [...this.identities] });
  }

  noteIgnoreFile(folder: string, file: string): void {
    if (!this.learns.patterns) return;
    const text = textOf(file);
    this.stored.within.push([folder, text]);
    this.#within.set(folder, matcherOf(text));
  }

  noteUnstored(identity: string): void {
    if (this.learns.identities) this.identities.add(identity);
  }

  /** As in git, the nearest file with something to say decides. */
  ignores(path: string, isFolder: boolean): boolean {
    const name = path.slice(path.lastIndexOf("/") + 1);
    if (name === "node_modules" || name.toLowerCase() === ".git") return true;
    const whole = isFolder ? `${path}/` : path;
    let ignored = false;
    const ask = (matcher: Ignore | undefined, rest: string): void => {
      const verdict = matcher?.test(rest);
      if (verdict) ignored = verdict.ignored || (ignored && !verdict.unignored);
    };
    for (const [way, matcher] of this.#above) ask(matcher, way + whole);
    ask(this.#within.get(""), whole);
    for (let slash = path.indexOf("/"); slash >= 0; slash = path.indexOf("/", slash + 1))
      ask(this.#within.get(path.slice(0, slash)), whole.slice(slash + 1));
    return ignored;
  }
}
