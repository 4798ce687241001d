import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { defineTool } from "../../src/tools/define.js";

export const FIXTURES = fileURLToPath(new URL("../fixtures", import.meta.url));

/** Every golden export, of every format, with the result that it gave when it was made. */
export function goldenExports() {
  const names = readdirSync(FIXTURES, { recursive: true }) as string[];
  return names
    .filter((name) => /^format-\d+\/.*\.jsonl$/.test(name))
    .sort()
    .map((name) => {
      const file = join(FIXTURES, name);
      return { name, file, result: JSON.parse(readFileSync(file.replace(/l$/, ""), "utf8")) };
    });
}

/** What an engine needs to go on with a fixture's run. `ran` has the token of each call that its tools ran. */
export function resuming(baseUrl: string) {
  const ran: string[] = [];
  const tools = ["look", "pay"].map((name) =>
    defineTool({
      name,
      description: "Does as it is told.",
      input: z.object({ token: z.string(), words: z.array(z.string()) }),
      approval: ({ words }) => words.includes("ask"),
      run: ({ token }) => ran.push(token),
    }),
  );
  return { ran, options: { tools, providers: { local: { baseUrl } } } };
}
