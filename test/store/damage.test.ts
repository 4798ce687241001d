import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openEngine } from "../../src/index.js";
import { openStore } from "../../src/store/store.js";
import { project } from "../support/cli.js";
import { commitOf } from "../support/commits.js";
import { done, steps } from "../support/engine.js";
import { folder } from "../support/files.js";
import { filesIn } from "./support.js";

const root = fs.mkdtempSync(join(tmpdir(), "refold-test-"));
const [closed, killed] = [join(root, "closed"), join(root, "killed")];
afterAll(() => fs.rmSync(root, { recursive: true }));
beforeAll(async () => {
  const engine = await openEngine({ store: closed, model: steps(done()) });
  for (const id of ["first", "middle", "last1"]) {
    // Long enough to keep the runs on pages of their own.
    await (await engine.start({ id, task: `The ${id} task. ${"x".repeat(7000)}` })).result();
  }
  fs.cpSync(closed, killed, { recursive: true, filter: (path) => !/\/(lock|owner)$/.test(path) });
  await engine.close();
});

function copyOf(store, target = join(folder(), "store")) {
  fs.cpSync(store, target, { recursive: true });
  return target;
}

const inside = (store, path) => fs.readdirSync(join(store, path)).map((name) => join(store, path, name));
const wal = (store) => inside(store, "db/pg_wal").filter((path) => /[0-9A-F]{24}$/.test(path));
const eventsFile = (store) =>
  inside(store, "db/base/5").find((path) => fs.readFileSync(path).includes("run.started"));

function flipByte(file, near) {
  const bytes = fs.readFileSync(file);
  bytes[typeof near === "number" ? near : bytes.indexOf(near)] ^= 1;
  fs.writeFileSync(file, bytes);
}

async function readAll(store) {
  const engine = await openEngine({ store });
  try {
    for (const { id } of await engine.list()) await engine.replay(id);
  } finally {
    await engine.close();
  }
}

test.each([
  ["a cut control file", closed, (store) => fs.truncateSync(join(store, "db/global/pg_control"), 100)],
  [
    "a flipped byte in the control file",
    closed,
    (store) => flipByte(join(store, "db/global/pg_control"), 40),
  ],
  ["no WAL", closed, (store) => wal(store).map((path) => fs.rmSync(path))],
  ["no WAL after a kill", killed, (store) => wal(store).map((path) => fs.rmSync(path))],
  ["a flipped byte among the events", closed, (store) => flipByte(eventsFile(store), "The middle task")],
  ["no file of events", closed, (store) => fs.rmSync(eventsFile(store))],
  ["an emptied file of events", closed, (store) => fs.truncateSync(eventsFile(store), 0)],
  [
    "a bad catalogue, met after a recovery",
    killed,
    (store) => flipByte(join(store, "db/base/5/pg_filenode.map"), 20),
  ],
  ["no PG_VERSION", closed, (store) => fs.rmSync(join(store, "db/PG_VERSION"))],
  ["no db folder", closed, (store) => fs.rmSync(join(store, "db"), { recursive: true })],
])("a store with %s is refused, and left as it was", async (_name, source, damage) => {
  const store = copyOf(source);
  damage(store);
  const before = filesIn(store);
  const openFiles = () => fs.readdirSync("/dev/fd").length;
  const wereOpen = openFiles();

  await expect(readAll(store)).rejects.toMatchObject({
    code: "store_damaged",
    message: expect.stringContaining("refold import"),
  });

  expect(filesIn(store)).toEqual(before);
  expect(openFiles()).toBeLessThanOrEqual(wereOpen + 2);
  expect(process.exitCode).toBeUndefined();
});

test("a garbled schema file is refused, and its way out works", async () => {
  const store = copyOf(closed);
  fs.writeFileSync(join(store, "schema"), "\0\0oops");
  const before = filesIn(store);

  await expect(readAll(store)).rejects.toThrow(/damaged.*Delete that file/);
  expect(filesIn(store)).toEqual(before);

  fs.rmSync(join(store, "schema"));
  await readAll(store);
  expect(filesIn(store).schema).toBe(filesIn(closed).schema);
});

test.each([
  ["schema", "99\n", "upgrade refold"],
  ["db/PG_VERSION", "20\n", "refold export --all"],
])("a store whose %s is newer is refused untouched", async (file, content, wayOut) => {
  const store = copyOf(closed);
  fs.writeFileSync(join(store, file), content);
  const before = filesIn(store);

  await expect(readAll(store)).rejects.toMatchObject({
    code: "store_too_new",
    message: expect.stringContaining(wayOut),
  });
  expect(filesIn(store)).toEqual(before);
});

test.each(["notes.txt", "db/schema.sql", "schema/user.json"])(
  "a folder that holds %s is not taken for a store",
  async (path) => {
    const store = folder({ [path]: "mine" });

    await expect(readAll(store)).rejects.toThrow(/is not a refold store/);
    expect(fs.readdirSync(store)).toEqual([path.split("/")[0]]);
  },
);

test("doctor names the damaged run and changes nothing, and the other runs can be saved", async () => {
  const { refold, store } = await project({ env: { REFOLD_MODEL: "" } });
  flipByte(eventsFile(copyOf(closed, store)), "The first task");
  const before = filesIn(store);

  const { code, json } = await refold("doctor", "--json");

  expect(code).toBe(1);
  expect(json().store).toMatchObject({ runs: 3, problems: [{ stream: "first", code: "store_damaged" }] });
  expect(filesIn(store)).toEqual(before);
  expect(await refold("export", "last1")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("export.closing"),
  });
});

test("doctor goes on past a damaged stream that is no run's", async () => {
  const { refold, store } = await project({ env: { REFOLD_MODEL: "" } });
  const opened = await openStore(copyOf(closed, store));
  await opened.append(commitOf("$other", [`On a page of its own. ${"x".repeat(7900)}`]));
  await opened.backend.close();
  flipByte(eventsFile(store), "On a page of its own");

  const { runs, problems } = (await refold("doctor", "--json")).json().store;

  expect(runs).toBe(3);
  expect(problems).toMatchObject([{ stream: null, code: "store_damaged" }]);
});
