/** What a person can do with a skill's versions. */
import { cpSync, existsSync, mkdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { replaceFile } from "../../durable-file.js";
import { RefoldError } from "../../errors.js";
import { asCurrent, type CurrentSkill, currentSkills, fits, isLive } from "../../skills/current.js";
import { keyOf, refOf, type Version } from "../../skills/ledger.js";
import type { VersionStatus } from "../../skills/shapes.js";
import { foldersOf, formatSkill } from "../../skills/skill.js";
import { isWithin, realPath } from "../../workspace/paths.js";
import type { Runtime } from "../runtime.js";
import { expectSkill, versionsOf } from "./catalogue.js";
import { changeLedger, type Library } from "./library.js";

export interface Choice {
  name: string;
  /** A version or a unique prefix of one. */
  version?: string;
}

export interface Marked {
  name: string;
  version: string;
  status: VersionStatus;
  /** The version that selection sees now, if any. */
  current: string | null;
}

function expectVersion({ ledger }: Library, name: string, prefix: string): Version {
  const [found, ...more] = versionsOf(ledger, name).filter(({ version }) => version.startsWith(prefix));
  if (found && prefix !== "" && more.length === 0) return found;
  throw new RefoldError(
    "skill_not_found",
    `${prefix} does not name one stored version of ${name}. \`refold skills history\` lists them.`,
  );
}

/** The version that `promote` and `trial` mean: the newest that waits for review, or else the current one. */
export function candidateOf(library: Library, { name, version }: Choice): Version {
  const skill = expectSkill(library, name);
  const pending = versionsOf(library.ledger, skill.name).findLast(
    (one) => one.status === "pending" && fits(one, skill.file),
  );
  const found =
    version === undefined
      ? (pending ?? library.ledger.versions[keyOf(skill)])
      : expectVersion(library, skill.name, version);
  if (!found) {
    throw new RefoldError(
      "no_candidate",
      `No version of ${skill.name} waits for review, and its file is in use. To bring an old one back, name it: \`refold skills history\` lists them.`,
    );
  }
  if (fits(found, skill.file)) return found;
  throw new RefoldError(
    "version_outdated",
    skill.file
      ? `${skill.file.path} has changed since version ${found.version} was made, and the file wins. To put that version in its place, use \`refold skills export\`.`
      : `The file that ${skill.name} came from is not in these folders. Name its folder with --skills.`,
  );
}

async function mark(
  runtime: Runtime,
  { files }: Library,
  skill: Version,
  data: { status: VersionStatus; by: string; reason: string },
): Promise<Marked> {
  const ledger = await changeLedger(runtime, () => [
    { type: "version.marked", data: { ...refOf(skill), ...data } },
  ]);
  const current = currentSkills(files, ledger).find(({ name }) => name === skill.name);
  return { ...refOf(skill), status: data.status, current: current?.version ?? null };
}

/** Makes a version the current one, on probation. One that is current already becomes trusted. */
export function promote(
  runtime: Runtime,
  library: Library,
  choice: Choice,
  by: string,
  reason = `promoted by ${by}`,
): Promise<Marked> {
  const version = candidateOf(library, choice);
  const isCurrent = library.skills.some((skill) => keyOf(skill) === keyOf(version));
  return mark(runtime, library, version, { status: isCurrent ? "trusted" : "provisional", by, reason });
}

/** Withdraws a version: the current one, or else the newest that is not withdrawn. What came before it is current again. */
export function rollBack(
  runtime: Runtime,
  library: Library,
  { name, version }: Choice,
  by: string,
): Promise<Marked> {
  const skill = expectSkill(library, name);
  const standing = versionsOf(library.ledger, skill.name).filter(
    (one) => one.status !== "rolledBack" && (!skill.file || fits(one, skill.file)),
  );
  const current = standing.find((one) => isLive(one) && one.version === skill.version);
  const found =
    version === undefined ? (current ?? standing.at(-1)) : expectVersion(library, skill.name, version);
  if (!found) {
    const where = skill.file
      ? `${skill.name} is at the text of ${skill.file.path}`
      : `Every version of ${skill.name} is withdrawn`;
    throw new RefoldError(
      "no_candidate",
      `${where}, so there is nothing to roll back. \`refold skills export NAME VERSION\` writes any earlier text to a file.`,
    );
  }
  return mark(runtime, library, found, { status: "rolledBack", by, reason: `rolled back by ${by}` });
}

/** Writes a skill's text, with its other files, as a folder under `root`. Returns the path of its SKILL.md. */
export function exportTo(root: string, skill: CurrentSkill, overwrite: boolean): string {
  const folder = join(root, skill.name.replace(/[/\\]|^\./g, "-"));
  if (existsSync(folder) && !overwrite)
    throw new RefoldError(
      "invalid_input",
      `${folder} exists. Give --force to write over it, or another folder with --to.`,
    );
  mkdirSync(folder, { recursive: true });
  // The first parent's files come last, so that they win a name.
  for (const source of foldersOf(skill).toReversed()) {
    if (!existsSync(source) || isWithin(source, realPath(folder))) continue;
    cpSync(source, folder, {
      recursive: true,
      filter: (path) => basename(path).toLowerCase() !== "skill.md",
    });
  }
  return writeSkillFile(join(folder, "SKILL.md"), skill);
}

/** The user's other frontmatter keys stay. */
export function writeSkillFile(path: string, skill: CurrentSkill): string {
  const mode = statSync(path, { throwIfNoEntry: false })?.mode;
  replaceFile(realPath(path), formatSkill(skill, skill.file?.fields), { mode });
  return path;
}

/** A skill's current text, or the version that is named. */
export function skillAt(library: Library, { name, version }: Choice): CurrentSkill {
  const skill = expectSkill(library, name);
  if (version === undefined) return skill;
  const { ledger } = library;
  const texts = [
    skill.file ?? [],
    Object.values(ledger.originals).filter((one) => one.name === skill.name),
  ].flat();
  const original = version === "" ? undefined : texts.find((one) => one.version.startsWith(version));
  return asCurrent(ledger, original ?? expectVersion(library, skill.name, version), skill.file);
}
