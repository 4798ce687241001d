import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, done, eventsOf, steps } from "../support/engine.js";
import { folder } from "../support/files.js";
import { refusal, testServer } from "./support.js";

const write = (path, content) => call("write_file", { path, content });

/** A finished run in `app`, under the root, and the events at which its calls ended. */
async function afterRun(replies) {
  const files = { "app/notes.txt": "one\n", "app/image.bin": Buffer.from([0, 255]) };
  const api = await testServer({ model: steps(...replies, done()), yes: true }, { files });
  await api.post("/v1/runs", { id: "a", task: "Take notes.", workspace: "app", maxIterations: 40 });
  await api.reaches("a", "success");
  const ends = (await eventsOf(await api.engine.get("a"), "tool.finished")).map(({ seq }) => seq);
  return { api, ends };
}

test("files and diffs are as they were at any event, however far back the last snapshot lies", async () => {
  const reads = Array.from({ length: 30 }, (_, n) => call("search_files", { pattern: `word${n}` }));
  const { api, ends } = await afterRun([write("notes.txt", "two\n"), write("b/new.txt", "new\n"), ...reads]);
  const [first] = ends;
  const read = async (path) => (await api.get(`/v1/runs/a/${path}`)).body;

  expect(await read(`file?path=notes.txt&at=${first - 1}`)).toEqual({ text: "one\n" });
  expect(await read("file?path=notes.txt")).toEqual({ text: "two\n" });
  expect(await read("file?path=image.bin")).toEqual({ text: null });
  expect((await read(`files?at=${first}`)).files.map(({ path }) => path)).toEqual(["image.bin", "notes.txt"]);
  expect((await read(`diff?at=${first}`)).files).toEqual([
    { path: "notes.txt", kind: "file", change: "changed", patch: expect.stringContaining("-one\n+two\n") },
  ]);
  expect((await read(`diff?from=${first}`)).files).toMatchObject([
    { path: "b", kind: "folder", change: "added" },
    { path: "b/new.txt", kind: "file", change: "added" },
  ]);
  for (const path of ["../notes.txt", "notes.txt/x", `b/new.txt&at=${first}`])
    expect(await api.get(`/v1/runs/a/file?path=${path}`)).toEqual(refusal(404, "file_not_found"));
  expect(await api.get("/v1/runs/a/files?at=1")).toEqual(refusal(409, "snapshot_missing"));
  expect(await api.get("/v1/runs/a/diff?at=9999")).toEqual(refusal(400, "invalid_input"));
  expect(await api.get("/v1/runs/nope/diff")).toEqual(refusal(404, "run_not_found"));
});

test("a call's whole output can be read where the model saw only its head and tail", async () => {
  const { api } = await afterRun([call("shell", { command: "seq 1 20000" })]);
  const [{ data }] = await eventsOf(await api.engine.get("a"), "tool.finished");
  expect(data.output).not.toContain("\n10000\n");
  expect((await api.get(`/v1/runs/a/output?call=${data.call}`)).body.text).toContain("\n10000\n");
  expect(await api.get("/v1/runs/a/output?call=nope")).toEqual(refusal(404, "call_not_found"));
});

test("a fork gets the files of its event, in a folder under the roots", async () => {
  const { api, ends } = await afterRun([write("notes.txt", "two\n"), write("notes.txt", "three\n")]);
  const fork = (options) => api.post("/v1/runs/a/fork", { at: ends[0], ...options });
  const outside = join(folder(), "fork");
  expect(await fork({ workspace: outside })).toEqual(refusal(403, "workspace_not_allowed"));
  expect(await fork({ setup: "true" })).toEqual(refusal(403, "option_not_allowed"));
  expect(await fork({ model: "m" })).toEqual(refusal(403, "option_not_allowed"));
  expect(await fork({ id: "a" })).toEqual(refusal(409, "id_conflict"));
  expect(existsSync(outside)).toBe(false);

  const forked = await fork({ id: "b", maxIterations: 1 });
  expect(forked).toMatchObject({ status: 202, body: { id: "b", forkedFrom: { id: "a", seq: ends[0] } } });
  await api.reaches("b", "incomplete");
  expect(readFileSync(join(api.root, "app-b/notes.txt"), "utf8")).toBe("two\n");

  // Beside the root itself is outside it.
  api.site.policy.roots = [join(api.root, "app")];
  expect(await fork()).toEqual(refusal(403, "workspace_not_allowed"));
  mkdirSync(join(api.root, "app/forks"));
  expect((await fork({ workspace: "forks/c" })).status).toBe(202);
});
