import { lintText, nameProblem } from "./lint.js";
import { keywordScores, wordsOf } from "./rank.js";
import { formatSkill, SKILL_FILE_BYTES, type SkillText } from "./skill.js";

const NEARLY_THE_SAME = 0.8;
/** Only the skills that rank best for the candidate are compared with it word by word. */
const COMPARED = 20;

const CHATTER = [
  /^(?:sure|certainly|okay|ok|of course|done|sorry)[,.!]/i,
  /^(?:i(?:'ve|'ll|'m| have| will| am| can(?:no|')t)\b|i \w+ed\b|let me\b)/i,
  /^(?:here(?:'s| is| are)|below is)\b.{0,40}\b(?:skill|patch|fix|version|changes)\b/i,
  /^(?:the|this|my) (?:patch|fix|changes?|update|revision|(?:updated|revised|fixed|new|derived|captured) (?:skill|version))\b.{0,60}\b(?:address|look|fix|resolv|add|improv|includ|correct|ha(?:s|ve) been|is (?:ready|complete))/i,
  /^(?:no changes?\b|the skill (?:has been|is (?:now|already|fine))\b)/i,
];
const PATCH =
  /^(?:\*\*\* (?:Begin Patch|Update File)|@@ -\d.* @@|<{7} SEARCH|diff --git |--- \S.*\n\+\+\+ )/m;
const ELISION =
  /^\W*(?:the )?(?:rest|remainder|everything else)\b.{0,40}\b(?:unchanged|the same|as before)\W*$/im;

function shapeProblem(body: string): string | undefined {
  const opening = body.replace(/^(?:#.*\n+)+/, "").replaceAll("’", "'");
  if (CHATTER.some((pattern) => pattern.test(opening)))
    return "the body is commentary on a skill. Give the skill's own instructions, and nothing else";
  // A skill may well show a patch as an example, in a fence among its own words.
  const prose = body.replace(/^```[^\n]*\n[\s\S]*?^```/gm, "").trim();
  if (PATCH.test(prose || body) || (prose === "" && body.startsWith("```diff")) || ELISION.test(prose))
    return "the body is a patch. Give the whole text of the skill";
  return undefined;
}

/** What keeps a model's text from being a skill. A fix keeps its name, whatever the specification says of it. */
export function textProblems(candidate: SkillText, keepsName: boolean): string[] {
  const text = formatSkill({ ...candidate, name: "candidate" });
  if (Buffer.byteLength(text) > SKILL_FILE_BYTES) return [`it is over ${SKILL_FILE_BYTES / 1024} KB`];
  return [
    keepsName ? undefined : nameProblem(candidate.name),
    ...lintText(text, "candidate").map(({ message }) => message),
    shapeProblem(candidate.body),
  ].filter((problem) => problem !== undefined);
}

function phrasesOf(text: string): Set<string> {
  const words = wordsOf(text);
  return new Set(
    words.slice(0, Math.max(1, words.length - 2)).map((_, at) => words.slice(at, at + 3).join(" ")),
  );
}

/** Whether two bodies share most of their three-word phrases. */
export function areAlike(a: SkillText, b: SkillText): boolean {
  const [ours, theirs] = [phrasesOf(a.body), phrasesOf(b.body)];
  const shared = [...ours].filter((phrase) => theirs.has(phrase)).length;
  return shared / (ours.size + theirs.size - shared) >= NEARLY_THE_SAME;
}

export function nearDuplicates(candidate: SkillText, others: readonly SkillText[]): SkillText[] {
  const scores = keywordScores(others, `${candidate.description}\n${candidate.body.slice(0, 600)}`);
  return others
    .map((skill, index) => ({ skill, score: scores[index] ?? 0 }))
    .sort((a, b) => b.score - a.score)
    .slice(0, COMPARED)
    .flatMap(({ skill }) => (areAlike(candidate, skill) ? skill : []));
}
