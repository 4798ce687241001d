import { existsSync } from "node:fs";
import { LRUCache } from "lru-cache";

/** Anything shorter could also be part of a path or a name that a run needs, so it is redacted only from what tools return. */
const SHORTEST_IN_LOG = 16;
const SHORTEST_SECRET = 6;

const SECRET_NAME =
  /(^|_)((API|ACCESS|PRIVATE|SECRET)?KEYS?|[A-Z]*(TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)|CREDENTIALS?)|PASS|PAT)(_|$)|_(PWD|AUTH|AUTHORIZATION|COOKIE)$/i;
/** These say something about a secret, and hold none. */
const ABOUT_A_SECRET =
  /_(FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|NAME|ID|TYPE|MODE|PREFIX|HEADER|USER|REGION|VERSION|ALGORITHM|LIMIT|BUDGET|SIZE|LENGTH|TTL|EXPIRY|TIMEOUT|SECONDS|MS)$|PUBLIC_KEY|PUBLISHABLE|^GIT_CONFIG_KEY_/i;
/** What people give a local server that needs no key, and the values of switches. */
const PLACEHOLDER =
  /^(sk|no|not|my|your|api|key|token|secret|password|needed|required|used|unused|set|unset|here|none|null|undefined|empty|dummy|fake|mock|test|testing|example|placeholder|changeme|anything|default|local|localhost|ollama|lm|studio|llama|cpp|vllm|postgres|development|production|enabled|disabled|x|[_. -])+$/i;
const LOGIN_IN_URL = /^[\w+]+:\/\/([^/:@]*):([^/@]+)@/;

const secretNames = new LRUCache<string, boolean>({
  max: 5000,
  memoMethod: (name) => SECRET_NAME.test(name) && !ABOUT_A_SECRET.test(name),
});

/** The variables whose names say that they hold a secret. One that holds the path of a file does not. */
export function secretVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  const found: Record<string, string> = {};
  // Each step of a machine asks, and reading every value of `process.env` takes several times as long as listing its names.
  for (const name of Object.getOwnPropertyNames(env)) {
    const value = secretNames.memo(name) ? env[name] : undefined;
    if (value && !(value.startsWith("/") && existsSync(value))) found[name] = value;
  }
  return found;
}

/** Replaces values with the names of their variables. */
export class Redactor {
  readonly #names = new Map<string, string>();
  readonly #pattern: RegExp | undefined;
  readonly #escaped: string[];

  constructor(secrets: [name: string, value: string][]) {
    for (const [name, value] of secrets) if (!this.#names.has(value)) this.#names.set(value, name);
    const values = [...this.#names.keys()];
    this.#pattern = patternOf(values);
    this.#escaped = values.map(inJson);
  }

  redact(text: string): string {
    if (!this.#pattern) return text;
    return text.replace(this.#pattern, (value) => `[redacted ${this.#names.get(value)}]`);
  }

  stringify(data: unknown): string {
    const json = JSON.stringify(data);
    if (!this.#escaped.some((escaped) => json.includes(escaped))) return json;
    // String by string, so that no replacement can break the JSON around it.
    return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"/g, (literal) =>
      JSON.stringify(this.redact(JSON.parse(literal))),
    );
  }

  /** For text that arrives in pieces. `held` is an end that may grow into a key, and goes before the next piece. */
  redactSoFar(text: string): { shown: string; held: string } {
    const values = [...this.#names.keys()];
    let at = 0;
    while (at < text.length) {
      const rest = text.slice(at);
      if (values.some((value) => value.length > rest.length && value.startsWith(rest))) break;
      at += Math.max(1, ...values.filter((value) => rest.startsWith(value)).map(({ length }) => length));
    }
    return { shown: this.redact(text.slice(0, at)), held: text.slice(at) };
  }
}

/** The longest come first, since one key may hold another. */
function patternOf(values: string[]): RegExp | undefined {
  const literals = values
    .toSorted((a, b) => b.length - a.length)
    .map((value) => value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return values.length > 0 ? new RegExp(`(${literals.join("|")})`, "g") : undefined;
}

/** A secret that is shorter than this is too likely to be ordinary data as well. */
export const SHORTEST_NAMED = 8;

/** Finds a long secret anywhere in a text, and a short one where it is the whole text. */
export class SecretFinder {
  readonly #names: Map<string, string>;
  readonly #pattern: RegExp | undefined;

  constructor(secrets: [name: string, value: string][]) {
    // A plain word may be a user's data too, which must not change when the secret does.
    const isDistinct = (value: string): boolean =>
      !PLACEHOLDER.test(value) && !/^([a-z]+|[0-9]+)$/i.test(value);
    const real = secrets.filter(([, value]) => value.length >= SHORTEST_IN_LOG || isDistinct(value));
    this.#names = new Map(real.toReversed().map(([name, value]) => [value, name]));
    this.#pattern = patternOf([...this.#names.keys()].filter(({ length }) => length >= SHORTEST_IN_LOG));
  }

  /** Returns text and the names of secrets in turn, or undefined if the text has none. */
  split(text: string): string[] | undefined {
    const whole = text.length < SHORTEST_IN_LOG ? this.#names.get(text) : undefined;
    if (whole !== undefined) return ["", whole, ""];
    if (!this.#pattern || text.search(this.#pattern) < 0) return undefined;
    return text.split(this.#pattern).map((part, at) => (at % 2 ? (this.#names.get(part) as string) : part));
  }
}

function inJson(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** Keeps keys out of the log, and so out of everything that is built from the log. */
export class Secrets {
  readonly #keys: [name: string, value: string][] = [];
  #inLog = new Redactor([]);
  #finder: { key: string; finder: SecretFinder } | undefined;
  #fixedFinder: SecretFinder | undefined;
  #inOutput: { env: string; redactor: Redactor } | undefined;

  /** `values` holds each key by the name of its variable. */
  constructor(values: Record<string, string | undefined>) {
    for (const [name, value] of Object.entries(values)) this.add(name, value);
  }

  add(name: string, value = ""): void {
    if (this.#keys.some((key) => key[0] === name && key[1] === value)) return;
    this.#keys.push([name, value]);
    this.#inLog = new Redactor(this.#keys.filter(([, key]) => key.length >= SHORTEST_IN_LOG));
    this.#inOutput = undefined;
  }

  redact(text: string): string {
    return this.#inLog.redact(text);
  }

  redactSoFar(text: string): { shown: string; held: string } {
    return this.#inLog.redactSoFar(text);
  }

  stringify(data: unknown): string {
    return this.#inLog.stringify(data);
  }

  /** For what tools return. It also covers short keys, and the secrets that the environment holds now. */
  forOutput(): Redactor {
    const env = JSON.stringify(process.env);
    if (this.#inOutput?.env !== env) {
      const logins = loginsIn([...this.#keys, ...Object.entries(process.env)]);
      const all = [...this.#keys, ...secretsIn(process.env)]
        .filter(([, value]) => value.length >= SHORTEST_IN_LOG || !logins.includes(value))
        .flatMap(([name, value]) => formsOf(value).map((form): [string, string] => [name, form]));
      this.#inOutput = { env, redactor: new Redactor(all) };
    }
    return this.#inOutput.redactor;
  }

  /** Finds the keys and the environment's secrets in a machine's values, which store them by name. */
  finder(): SecretFinder {
    if (this.#fixedFinder) return this.#fixedFinder;
    const all = [...this.#keys, ...Object.entries(secretVariables(process.env))];
    const key = JSON.stringify(all);
    if (this.#finder?.key !== key) this.#finder = { key, finder: new SecretFinder(all) };
    return this.#finder.finder;
  }

  /** Reads the environment once for all of `work`, which must not change it. A large one takes long to read. */
  withOneFinder<Result>(work: () => Result): Result {
    const outer = this.#fixedFinder;
    this.#fixedFinder = this.finder();
    try {
      return work();
    } finally {
      this.#fixedFinder = outer;
    }
  }

  /** The value of a name that `finder` gives. */
  valueNamed(name: string): string | undefined {
    return (
      this.#keys.find(([key, value]) => key === name && value)?.[1] ?? secretVariables(process.env)[name]
    );
  }

  /** The environment without the keys, under whatever name they stand. */
  scrub(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    const isClean = ([name, value = ""]: [string, string | undefined]): boolean =>
      !this.#keys.some(([key]) => key === name) && this.redact(value) === value;
    return Object.fromEntries(Object.entries(env).filter(isClean));
  }
}

function secretsIn(env: NodeJS.ProcessEnv): [name: string, value: string][] {
  const passwords = Object.entries(env).flatMap(([name, value = ""]): [string, string][] => {
    const password = LOGIN_IN_URL.exec(value)?.[2];
    return password ? [[name, password]] : [];
  });
  return [...Object.entries(secretVariables(env)), ...passwords];
}

/** A password that repeats its user's name is a placeholder, and often the name of the project too. */
function loginsIn(variables: [name: string, value: string | undefined][]): (string | undefined)[] {
  return variables.map(([name, value = ""]) =>
    /USER(NAME)?$/i.test(name) ? value : LOGIN_IN_URL.exec(value)?.[1],
  );
}

/** A key of several lines, such as a PEM block, goes line by line, so that a part of it is found and line numbers stay. */
function formsOf(value: string): string[] {
  const lines = value.trim().split(/\s*\n\s*/);
  const isSecret = (line: string): boolean =>
    lines.length > 1
      ? line.length >= SHORTEST_IN_LOG && !line.startsWith("-----")
      : line.length >= SHORTEST_IN_LOG || (line.length >= SHORTEST_SECRET && !PLACEHOLDER.test(line));
  return lines.filter(isSecret).flatMap((line) => [line, inJson(line)]);
}

/** The variable with the key of the default model server. It is a secret in every engine. */
export const DEFAULT_KEY = "OPENAI_API_KEY";
