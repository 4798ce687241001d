/** Checks what a caller gives. An unknown key is an error, since a misspelt filter or guard would otherwise do nothing. */
import { closestMatch } from "leven";
import { z } from "zod";
import { describeIssues, RefoldError } from "./errors.js";

const MOST_LISTED = 16;

/** Names the key that was probably meant, or else all of them if they are few. */
export function describeUnknownKey(key: string, known: readonly string[]): string {
  const plain = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");
  const names = known.map(plain);
  const nearest = closestMatch(plain(key), names, { maxDistance: Math.max(2, Math.floor(key.length / 2)) });
  const unknown = `Unknown key "${key}".`;
  if (nearest !== undefined) return `${unknown} The nearest is "${known[names.indexOf(nearest)]}"`;
  if (known.length > MOST_LISTED) return `${unknown} No key is like it, so leave it out`;
  return `${unknown} The keys are: ${known.join(", ") || "none"}`;
}

/** `safeParse`, with the nearest key for each unknown one. `alsoKnown` are top-level keys that the caller has taken out. */
export function check<Parsed>(
  schema: z.ZodType<Parsed>,
  value: unknown,
  alsoKnown: readonly string[] = [],
): z.ZodSafeParseResult<Parsed> {
  return schema.safeParse(value, {
    error(issue) {
      if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
      const known = [...Object.keys(issue.inst.shape), ...(issue.inst === schema ? alsoKnown : [])];
      return issue.keys.map((key) => describeUnknownKey(key, known)).join("; ");
    },
  });
}

/** Keys whose value is undefined count as not given. */
export function parseOptions<Parsed>(
  schema: z.ZodType<Parsed>,
  options: unknown = {},
  alsoKnown?: readonly string[],
): Parsed {
  const given =
    typeof options === "object" && options !== null && !Array.isArray(options)
      ? Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined))
      : options;
  const { data, error } = check(schema, given, alsoKnown);
  if (error) throw new RefoldError("invalid_input", `Invalid options: ${describeIssues(error)}`);
  return data;
}

/** For options whose values are checked where they are used. */
export function expectKeys<Options extends object>(
  options: Options | undefined,
  known: readonly (keyof Options & string)[],
): Options {
  const refuse = (problem: string): RefoldError =>
    new RefoldError("invalid_input", `Invalid options: ${problem}`);
  if (options === undefined) return {} as Options;
  if (typeof options !== "object" || options === null || Array.isArray(options))
    throw refuse(`give an object, with any of: ${known.join(", ")}.`);
  for (const [key, value] of Object.entries(options))
    if (value !== undefined && !known.includes(key as never)) throw refuse(describeUnknownKey(key, known));
  return options;
}
