import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { exportLines } from "../../src/engine/archive/write.js";
import { readContent } from "../../src/store/content.js";
import { isAllowed } from "../../src/tools/shell/allow.js";
import { call, done, eventsOf, runTask, steps } from "../support/engine.js";
import { folder, until } from "../support/files.js";

async function shell(command, input = {}, options = {}) {
  const workspace = folder();
  const model = steps(call("shell", { command, ...input }), done());
  const { engine, run } = await runTask({ model, workspace, yes: true, ...options });
  const [{ data }] = await eventsOf(run, "tool.finished");
  const { store } = engine.runtime;
  const full = data.full && (await readContent(store, data.full)).toString();
  return { ...data, full, model, run, store, read: (name) => readFileSync(join(workspace, name), "utf8") };
}

/** A killed orphan may stay a zombie until someone reaps it. */
function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

test("a failing command gives its real output, in order, and its exit code", async () => {
  expect(await shell("echo one; echo two > /dev/stderr; echo three; cat; exit 9")).toMatchObject({
    outcome: "error",
    exitCode: 9,
    output: "one\ntwo\nthree\n[exit code 9]",
  });
});

test("the timeout kills the whole process group, even one that ignores SIGTERM", async () => {
  const { output, read } = await shell("trap '' TERM; sleep 60 & echo $! > pid; echo so far; wait", {
    timeoutSeconds: 1,
  });
  expect(output).toMatch(/^so far\n\[Timed out after 1 s/);
  await until(() => !isRunning(Number(read("pid"))));
});

test("a command that leaves a server in the background returns, and the server lives on", async () => {
  const { outcome, read } = await shell(
    "(for i in $(seq 600); do echo tick; echo $i > beat; sleep 0.05; done) & echo $! > pid",
  );
  onTestFinished(() => void process.kill(Number(read("pid")), "SIGKILL"));
  expect(outcome).toBe("ok");
  const beat = Number(read("beat"));
  await until(() => Number(read("beat")) > beat + 5);
});

test("endless output is kept as head and tail, within the limit", async () => {
  const { output, full } = await shell("echo first; yes filler line | head -c 200000000; echo; echo last");
  expect(output.length).toBeLessThanOrEqual(30_000);
  expect(full.length).toBeLessThan(4 * 1024 * 1024 + 1000);
  expect(full.slice(0, 6) + full.slice(-18)).toBe("first\nlast\n[exit code 0]");
  expect(full).toMatch(/\[19\d{7} bytes of output were not kept\.\]/);
});

test("model keys are not in a command's environment, and never reach the log or the model", async () => {
  const [key, other] = ["sk-test-0123456789abcdef", 'with"quote-0123456789abcdef'];
  for (const [name, value] of Object.entries({
    OPENAI_API_KEY: key,
    COPY: `Bearer ${key}`,
    OTHER_KEY: other,
    HARMLESS: "kept",
  }))
    vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const leak = `echo ${Buffer.from(`${key} ${other}\n`).toString("base64")} | base64 -d`;
  const providers = { other: { baseUrl: "http://127.0.0.1:9/v1", keys: ["OTHER_KEY"] } };
  const { output, full, model, run, store } = await shell(
    `echo "[$OPENAI_API_KEY$COPY$OTHER_KEY$HARMLESS]"; ${leak}; seq 9000; ${leak}`,
    {},
    { providers },
  );

  expect(output).toMatch(/^\[kept\]\n\[redacted OPENAI_API_KEY\] \[redacted OTHER_KEY\]\n/);
  const everything = [full, JSON.stringify(model.requests)];
  for await (const line of exportLines(store, [run.id])) everything.push(line);
  expect(everything.join("\n")).not.toContain("0123456789abcdef");
});

test.each(["npm test", "  npm  test ", "npm test -- --grep 'a; b'", 'npm test "x y"', "make a && make b"])(
  "the rules cover %j",
  (command) => {
    expect(isAllowed(command, ["npm test", "make a && make b"])).toBe(true);
  },
);

test.each([
  "npm test; rm x",
  "npm test $(rm x)",
  "npm test `rm x`",
  'npm test "$(rm x)"',
  "npm test && rm x",
  "npm test & rm x",
  "npm test | sh",
  "npm test > x",
  "npm test <(rm x)",
  "npm test\nrm x",
  "npm test\rrm x",
  "npm test \\'; rm x \\'",
  "npm test #'\nrm x #'",
  "npm testing",
  "npm",
  "X=1 npm test",
  "make a && make b && rm x",
])("the rules do not cover %j", (command) => {
  expect(isAllowed(command, ["npm test", "make a && make b"])).toBe(false);
});

test("shell asks first, unless a rule covers the command", async () => {
  const model = steps(
    call("shell", { command: "echo hi" }),
    call("shell", { command: "echo hi; echo more" }),
  );
  const { result } = await runTask({ model, workspace: folder(), allow: ["echo"] });
  expect(result).toMatchObject({ status: "waiting", toolCalls: [{ outcome: "ok" }, { outcome: null }] });
});
