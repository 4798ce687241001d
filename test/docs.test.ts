import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { configSchema } from "../src/cli/config-schema.js";
import { buildProgram } from "../src/cli/program.js";
import { folder } from "./support/files.js";

const root = join(import.meta.dirname, "..");
const read = (path) => readFileSync(join(root, path), "utf8");
const pages = readdirSync(join(root, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));

test("the README's example is the one in docs/examples, compiles strictly, and runs twice to one result", () => {
  const example = join(root, "docs/examples/refund.ts");
  expect(read("README.md")).toContain(readFileSync(example, "utf8"));
  const strictly = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node".split(
    " ",
  );
  execFileSync(join(root, "node_modules/.bin/tsc"), [...strictly, example], { cwd: root });
  const cwd = folder();
  for (const _ of [1, 2]) {
    expect(
      execFileSync(join(root, "node_modules/.bin/tsx"), [example], {
        cwd,
        encoding: "utf8",
        env: { ...process.env, FORCE_COLOR: "0" },
      }),
    ).toBe("success true\n");
  }
});

test("every link leads to a file, and the README lists every page", () => {
  const links = ["README.md", ...pages].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:|#)([^)#\s]+)/g)].map(([, target]) => ({
      page,
      target: join(dirname(page), target),
    })),
  );
  expect(links.filter(({ target }) => !existsSync(join(root, target)))).toEqual([]);
  expect(
    pages.filter((page) => !links.some((link) => link.page === "README.md" && link.target === page)),
  ).toEqual([]);
});

test("the reference names every config key and every command", () => {
  const keys = Object.keys(configSchema.shape).filter((key) => key !== "$schema");
  expect(keys.filter((key) => !read("docs/config.md").includes(`\`${key}\``))).toEqual([]);
  const commands = buildProgram().commands.map((command) => command.name());
  expect(commands.filter((name) => !read("docs/commands.md").includes(`\`${name}`))).toEqual([]);
});
