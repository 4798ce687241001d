import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { sql } from "../../src/store/backend.js";
import { sha256 } from "../../src/store/chain.js";
import { putContent } from "../../src/store/content.js";
import { openStore } from "../../src/store/store.js";
import { BIN, project } from "../support/cli.js";
import { call, done } from "../support/engine.js";
import { folder } from "../support/files.js";
import { byStep } from "../support/model-server.js";
import { AS_USER, hasProgram, ownerOf, program, start } from "./support.js";

/** A limit on file size is a full disk that needs no root: a write past it fails, the WAL's among them. */
const limitFiles = (pid, bytes) => execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:`]);

test.skipIf(!hasProgram("prlimit"))(
  "a full disk stops the run before its next tool, and it resumes once there is room",
  async () => {
    const note = (word) => call("shell", { command: `echo ${word} >> ../ledger` });
    const script = byStep(note("one"), note("two"), done());
    let isFull = false;
    const { refold, store, root } = await project({
      script: (request) => {
        if (request.step === 1 && !isFull) isFull = Boolean(limitFiles(ownerOf(store).pid, 4096));
        return script(request);
      },
    });

    const full = await refold("run", "Note it.", "--id", "r", "--yes", "--no-analyze", "--json");

    expect(full.code).toBe(1);
    expect(full.json().error).toMatchObject({
      code: "store_full",
      message: expect.stringContaining("Free some disk space"),
    });
    expect(readFileSync(join(root, "ledger"), "utf8")).toBe("one\n");
    expect((await refold("resume", "r")).code).toBe(0);
    expect(readFileSync(join(root, "ledger"), "utf8")).toBe("one\ntwo\n");
  },
);

test.skipIf(!hasProgram("prlimit"))(
  "an engine outlives a full disk, and one that is never closed lets its process end",
  async () => {
    const { stdout, stderr, code } = await start(
      program(`
      import { execFileSync } from "node:child_process";
      const limit = (bytes) => execFileSync("prlimit", ["--pid=" + process.pid, "--fsize=" + bytes + ":"]);
      let calls = 0;
      const fill = defineTool({ name: "fill", description: "", input: z.object({}), run: () => void (calls++, limit(4096)) });
      const model = scriptedModel(({ step }) => (step === 0 ? { toolCalls: [{ name: "fill", arguments: {} }] } : { text: "<COMPLETE>" }));
      const engine = await openEngine({ store: ${JSON.stringify(folder())}, model, tools: [fill] });
      engine.subscribe(() => {});
      const run = await engine.start({ id: "r", task: "Fill it." });
      const codes = [await run.result().catch((error) => error.code), await engine.resume("r").catch((error) => error.code)];
      limit("unlimited");
      const { status, toolCalls } = await (await engine.resume("r")).result();
      console.log(JSON.stringify([...codes, status, toolCalls[0].outcome, calls]));
      console.error(...process.getActiveResourcesInfo().filter((kind) => kind === "Timeout"));`),
    ).finished;

    expect({ code, stderr }).toEqual({ code: 0, stderr: "\n" });
    expect(JSON.parse(stdout)).toEqual(["store_full", "store_full", "success", "unknown", 1]);
  },
);

test.skipIf(AS_USER.length > 0 && !hasProgram("setpriv"))(
  "a read-only store says so, and the run resumes once it is writable",
  async () => {
    const { store, env, workspace, host } = await project();
    const engine = await host({ model: "test-model", baseUrl: env.OPENAI_BASE_URL });
    await engine.start({ id: "r", task: "Wait.", detach: true });
    await engine.close();
    const resume = () =>
      start([...AS_USER, process.execPath, BIN, "resume", "r", "--json"], { env, cwd: workspace }).finished;

    for (const part of [store, join(store, "db/global")]) {
      execFileSync("chmod", ["-R", "a-w", part]);
      const { code, stdout } = await resume();
      execFileSync("chmod", ["-R", "u+w", part]);
      expect(code).toBe(1);
      expect(JSON.parse(stdout).error).toEqual({
        code: "store_read_only",
        message: expect.stringContaining("Make it writable"),
      });
    }
    expect((await resume()).code).toBe(0);
  },
);

test.skipIf(!hasProgram("strace"))(
  "each commit is one sync, a step is two commits, and runs share them",
  async () => {
    const root = folder();
    const [store, trace] = [join(root, "new/store"), join(root, "trace")];
    const code = `
    import { existsSync } from "node:fs";
    const mark = (name) => existsSync("/mark-" + name);
    const act = defineTool({ name: "act", description: "", input: z.object({ step: z.number() }), run: () => void mark("act") });
    const model = scriptedModel(({ step }) => (step < 10 ? { toolCalls: [{ name: "act", arguments: { step } }] } : { text: "<COMPLETE>" }));
    const engine = await openEngine({ store: ${JSON.stringify(store)}, model, tools: [act] });
    const run = async () => (await engine.start({ task: "Act." })).result();
    mark("phase");
    await run();
    mark("phase");
    await Promise.all(Array.from({ length: 20 }, run));
    mark("phase");
    await engine.close();`;
    const calls = "trace=fsync,fdatasync,access,faccessat,faccessat2,rename,renameat,renameat2";
    const traced = await start([
      "strace",
      "-f",
      "--seccomp-bpf",
      "-y",
      "-o",
      trace,
      "-e",
      calls,
      ...program(code),
    ]).finished;
    expect(traced).toMatchObject({ code: 0 });

    const [creation, alone, together, closing] = readFileSync(trace, "utf8").split("/mark-phase");
    const synced = (text) => [...text.matchAll(/sync\(\d+<([^>]*)>/g)].map(([, path]) => path);
    const commits = (text) => synced(text).filter((path) => /pg_wal\/[0-9A-F]{24}$/.test(path)).length;

    expect(alone.split("/mark-act").slice(1, -1).map(commits)).toEqual(Array(9).fill(2));
    expect(together.split("/mark-act")).toHaveLength(201);
    expect(commits(together)).toBeLessThanOrEqual(2 * commits(alone));

    const [aside, inPlace] = creation.split(/rename.*db\.new.*\n/);
    expect(synced(aside)).toEqual(
      expect.arrayContaining(["", "/global/pg_control", "/base/5"].map((path) => `${store}/db.new${path}`)),
    );
    expect(synced(inPlace)).toEqual(expect.arrayContaining([store, dirname(store), root]));
    expect(synced(closing.split(/rename.*replorigin_checkpoint.*\n/)[1])).toEqual(
      expect.arrayContaining([`${store}/db/pg_logical`, `${store}/db/global/pg_control`]),
    );
  },
);

const bytesIn = (path) =>
  readdirSync(path, { recursive: true }).reduce((sum, name) => sum + statSync(join(path, name)).size, 0);

test("the WAL stays bounded, and the room of what was replaced or deleted is used again", async () => {
  const path = folder();
  const MB = 1024 * 1024;
  const replace =
    "INSERT INTO checkpoints VALUES ('r', 1, '', '', $1) ON CONFLICT (stream) DO UPDATE SET deflated = $1";
  const bytes = randomBytes(MB);
  const store = await openStore(path);
  try {
    for (let round = 0; round < 40; round++) {
      await store.query(sql(replace, bytes));
      await store.query(putContent(sha256(String(round)), bytes));
      await store.query(sql("DELETE FROM content WHERE digest = $1", sha256(String(round))));
    }
    // 80 MB were written.
    expect(bytesIn(join(path, "db/pg_wal"))).toBeLessThan(37 * MB);
    expect(bytesIn(join(path, "db/base"))).toBeLessThan(30 * MB);
  } finally {
    await store.backend.close();
  }
  expect(existsSync(join(path, "owner"))).toBe(false);
});
