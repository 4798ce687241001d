import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { structuredPatch } from "diff";
import { expectContent } from "../store/content.js";
import type { Store } from "../store/store.js";
import { bytesOf } from "./names.js";
import type { Change, Entry } from "./tree.js";

interface Side {
  mode: string;
  content: Buffer;
}

/** Past this many edits, finding the fewest takes seconds, and the whole file is given instead. */
const MAX_EDITS = 2000;
const NO_NEWLINE = "\\ No newline at end of file";
const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const EMPTY = Buffer.alloc(0);

/** One path's change in git's format. Empty for what that cannot say: folders, and modes but the executable bit. */
export async function patchOf(store: Store, { path, before, after }: Change): Promise<string> {
  if (before?.kind === "unstored" || after?.kind === "unstored") return "";
  const [old, now] = [await sideOf(store, before), await sideOf(store, after)];
  if (old && now && before?.kind !== after?.kind)
    return section(path, old, undefined) + section(path, undefined, now);
  return old || now ? section(path, old, now) : "";
}

async function sideOf(store: Store, entry: Entry | undefined): Promise<Side | undefined> {
  if (entry?.kind === "link") return { mode: "120000", content: bytesOf(entry.ref) };
  if (entry?.kind !== "file") return undefined;
  return { mode: entry.mode & 0o100 ? "100755" : "100644", content: await expectContent(store, entry.ref) };
}

function section(path: string, old: Side | undefined, now: Side | undefined): string {
  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const [from, to] = [old?.content ?? EMPTY, now?.content ?? EMPTY];
  const lines = [`diff --git ${a} ${b}`];
  if (!old) lines.push(`new file mode ${now?.mode}`);
  else if (!now) lines.push(`deleted file mode ${old.mode}`);
  else if (old.mode !== now.mode) lines.push(`old mode ${old.mode}`, `new mode ${now.mode}`);
  if (from.equals(to)) return lines.length > 1 ? `${lines.join("\n")}\n` : "";

  const isText = [from, to].every((content) => isUtf8(content) && !content.includes(0));
  const ids = [old, now].map((side) => blobId(side).slice(0, isText ? 7 : undefined));
  lines.push(`index ${ids.join("..")}${old?.mode === now?.mode ? ` ${old?.mode}` : ""}`);
  const end = path.includes(" ") ? "\t" : "";
  const body = isText
    ? [
        `--- ${old ? a + end : "/dev/null"}`,
        `+++ ${now ? b + end : "/dev/null"}`,
        ...hunks(`${from}`, `${to}`),
      ]
    : ["GIT binary patch", ...literal(to), ...literal(from)];
  return `${[...lines, ...body].join("\n")}\n`;
}

function quoted(path: string): string {
  if (path.isWellFormed() && !/[\p{Cc}"\\]/u.test(path)) return path;
  const chars = Array.from(bytesOf(path), (byte) =>
    byte < 0x20 || byte > 0x7e
      ? `\\${byte.toString(8).padStart(3, "0")}`
      : String.fromCharCode(byte).replace(/["\\]/, "\\$&"),
  );
  return `"${chars.join("")}"`;
}

function blobId(side: Side | undefined): string {
  if (!side) return "0".repeat(40);
  return createHash("sha1").update(`blob ${side.content.length}\0`).update(side.content).digest("hex");
}

function range(start: number, count: number): string {
  return count === 1 ? `${start}` : `${count === 0 ? start - 1 : start},${count}`;
}

function hunks(from: string, to: string): string[] {
  const patch =
    from && to && structuredPatch("", "", from, to, "", "", { context: 3, maxEditLength: MAX_EDITS });
  if (patch) {
    return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
      ...lines,
    ]);
  }
  const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [old, now] = [linesOf(from), linesOf(to)];
  const signed = (sign: string, lines: string[]): string[] =>
    lines.map((line) => sign + (line.endsWith("\n") ? line.slice(0, -1) : `${line}\n${NO_NEWLINE}`));
  return [
    `@@ -${range(1, old.length)} +${range(1, now.length)} @@`,
    ...signed("-", old),
    ...signed("+", now),
  ];
}

/** Deflated, then in lines of up to 52 bytes, each led by a letter for its length. */
function literal(content: Buffer): string[] {
  const packed = deflateSync(content);
  const lines = [`literal ${content.length}`];
  for (let start = 0; start < packed.length; start += 52) {
    const bytes = packed.subarray(start, start + 52);
    const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
    const chars = [BASE85[9 + bytes.length]];
    for (let at = 0; at < padded.length; at += 4) {
      const word = padded.readUInt32BE(at);
      for (let place = 85 ** 4; place >= 1; place /= 85) chars.push(BASE85[Math.floor(word / place) % 85]);
    }
    lines.push(chars.join(""));
  }
  return [...lines, ""];
}
