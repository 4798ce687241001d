import { expect, test } from "vitest";
import { readOutputTool } from "../../src/tools/long-output.js";
import { calling, workspace } from "./workspace.js";

test("a search can ignore case", async () => {
  const { search } = workspace({ a: "Needle" });
  expect(await search({ pattern: "needle" })).toBe("No matches.");
  expect(await search({ pattern: "needle", ignoreCase: true })).toBe("a:1: Needle");
});

test.each([
  [{ glob: "*.ts" }, "a.ts src/b.ts src/deep/.d.ts"],
  [{ glob: "*.{tsx,md}" }, "e.md src/c.tsx"],
  [{ glob: "./*.ts" }, "a.ts"],
  [{ glob: "src/**/*.ts" }, "src/b.ts src/deep/.d.ts"],
  [{ glob: "!*.ts*" }, "e.md"],
  [{ glob: "deep/*", path: "src" }, "src/deep/.d.ts"],
  [{ glob: "src/*.ts", path: "src" }, "src/b.ts"],
  [{ glob: "*.md", path: "e.md" }, "e.md"],
  [{ glob: "", path: "src/deep" }, "src/deep/.d.ts"],
  [{ glob: "*.py" }, "No file matches the glob *.py."],
])("a search of %j looks in %s", async (input, files) => {
  const names = ["a.ts", "e.md", "src/b.ts", "src/c.tsx", "src/deep/.d.ts", "node_modules/f.ts"];
  const { search } = workspace(Object.fromEntries(names.map((name) => [name, "x"])));
  expect((await search({ pattern: "x", ...input })).replaceAll(":1: x", "").replaceAll("\n", " ")).toBe(
    files,
  );
});

test("context is shown around matches, and no line twice", async () => {
  const { search } = workspace({ a: "hit\n2\nhit\n4\n5\n6\nhit\n", b: "1\r\nhit" });
  expect((await search({ pattern: "hit", context: 1 })).split("\n")).toEqual([
    ...["a:1: hit", "a-2- 2", "a:3: hit", "a-4- 4", "--", "a-6- 6", "a:7: hit"],
    ...["--", "b-1- 1", "b:2: hit"],
  ]);
});

test("only matches count towards the 200, and only a 201st draws the note", async () => {
  const { search } = workspace({ a: "hit\n-\n".repeat(200), b: "hit" });
  expect(await search({ pattern: "hit", context: 1, path: "a" })).toMatch(/a:399: hit\na-400- -$/);
  expect(await search({ pattern: "hit" })).toMatch(/a:399: hit\n\[These are the first 200\./);
});

const reading = (output) => (input) => calling(readOutputTool(async () => output))({ call: "c", ...input });

test("read_output gives the matching lines, with offsets that read on from them", async () => {
  const read = reading("ok\nError: one error\n\nlast ERROR");
  expect(await read({ pattern: "error", ignoreCase: true })).toBe(
    "offset 3: Error: one error\noffset 21: last ERROR",
  );
  expect(await read({ offset: 21 })).toMatch(/^last ERROR\n/);
  expect(await read({ pattern: "^(ok|last.*)$", offset: 1 })).toBe("offset 21: last ERROR");
  expect(await read({ pattern: "^$" })).toBe("offset 20: ");
  expect(await read({ pattern: "absent" })).toBe("No matches.");
  expect(await read({ pattern: "(" })).toMatch(/^InvalidArguments/);
});

test("read_output finds every match in one huge line, page by page", async () => {
  const marks = Array.from({ length: 500 }, (_, n) => `<mark ${n}>`);
  const read = reading(marks.map((mark, n) => mark + ".".repeat(n)).join(""));
  let seen = "";
  for (let offset = "0"; offset; ) {
    const page = await read({ pattern: "<mark \\d+>", offset });
    expect(page.length).toBeLessThan(30_000);
    expect(page).toMatch(/^offset \d+: .{0,200}<mark/);
    seen += page;
    offset = /Go on with offset (\d+)/.exec(page)?.[1];
  }
  expect(marks.filter((mark) => !seen.includes(mark))).toEqual([]);
});

test("a runaway pattern for read_output is an error for the model", async () => {
  expect(await reading(`${"a".repeat(60)}!`)({ pattern: "^(a+)+$" })).toMatch(/^Timeout/);
});
