/** Anything shorter could be an ordinary word, such as the dummy key of a local server. */
const SHORTEST_SECRET = 16;

/** Keeps keys out of the log, and so out of everything that is built from the log. */
export class Secrets {
  readonly #names = new Set<string>();
  readonly #secrets: { name: string; value: string; escaped: string }[] = [];

  /** `values` holds each key by the name of its variable. */
  constructor(values: Record<string, string | undefined>) {
    for (const [name, value] of Object.entries(values)) this.add(name, value);
  }

  add(name: string, value = ""): void {
    this.#names.add(name);
    if (value.length < SHORTEST_SECRET || this.#secrets.some((known) => known.value === value)) return;
    this.#secrets.push({ name, value, escaped: JSON.stringify(value).slice(1, -1) });
    // One key may hold another.
    this.#secrets.sort((a, b) => b.value.length - a.value.length);
  }

  redact(text: string): string {
    return this.#secrets.reduce(
      (clean, { name, value }) => clean.replaceAll(value, `[redacted ${name}]`),
      text,
    );
  }

  stringify(data: unknown): string {
    const json = JSON.stringify(data);
    if (!this.#secrets.some(({ escaped }) => json.includes(escaped))) return json;
    // String by string, so that no replacement can break the JSON around it.
    return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"/g, (literal) =>
      JSON.stringify(this.redact(JSON.parse(literal))),
    );
  }

  /** The environment without the keys, under whatever name they stand. */
  scrub(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    const isClean = ([name, value = ""]: [string, string | undefined]): boolean =>
      !this.#names.has(name) && this.redact(value) === value;
    return Object.fromEntries(Object.entries(env).filter(isClean));
  }
}
