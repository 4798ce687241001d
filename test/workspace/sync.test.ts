import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { attachCommand, planCommand } from "../../src/tools/shell/command.js";
import { hasProgram, program, start } from "../store/support.js";
import { folder } from "../support/files.js";

test.skipIf(!hasProgram("strace"))(
  "what a call wrote is synced before the commit of its result",
  async () => {
    const [root, workspace] = [folder(), folder()];
    const trace = join(root, "trace");
    const code = `
    import { writeFileSync } from "node:fs";
    const run = (_, { workspace }) => writeFileSync(workspace + "/by-tool", "1");
    const tools = [defineTool({ name: "own", description: "", input: z.object({}), writesFiles: true, run })];
    const calls = [
      { name: "shell", arguments: { command: "echo 1 > $PWD/by-shell" } },
      { name: "own", arguments: {} },
      { name: "write_file", arguments: { path: "new/deep/file", content: "1" } },
    ];
    const model = scriptedModel(({ step }) => (calls[step] ? { toolCalls: [calls[step]] } : { text: "<COMPLETE>" }));
    const options = ${JSON.stringify({ store: join(root, "store"), workspace, yes: true })};
    const engine = await openEngine({ ...options, model, tools, verify: "echo 1 > $PWD/by-verify" });
    await (await engine.start({ task: "Write." })).result();
    await engine.close();`;
    const flags = ["-f", "--seccomp-bpf", "-y", "-o", trace, "-e", "trace=fsync,fdatasync,syncfs,openat"];
    expect(await start(["strace", ...flags, ...program(code)]).finished).toMatchObject({ code: 0 });

    const lines = readFileSync(trace, "utf8").split("\n");
    // A snapshot's content may be committed too, so this stops at the first commit of any kind.
    const syncsAfter = (written) => {
      const rest = lines.slice(lines.findIndex((line) => line.includes(written) && line.includes("O_CREAT")));
      const commit = rest.findIndex((line) => /sync\(\d+<.*pg_wal/.test(line));
      return rest.slice(0, commit).flatMap(
        (line) =>
          line
            .match(/(\w*sync\w*)\(\d+<([^>]*)>/)
            ?.slice(1)
            .join(" ") ?? [],
      );
    };
    for (const name of ["by-shell", "by-tool", "by-verify"])
      expect(syncsAfter(`${workspace}/${name}`)).toContain(`syncfs ${workspace}`);
    expect(syncsAfter(`${workspace}/new/deep/`)).toEqual(
      expect.arrayContaining(["", "/new", "/new/deep"].map((path) => `fsync ${workspace}${path}`)),
    );
  },
);

test("a command that ended before a reboot, with no result logged, is unknown", async () => {
  const shell = { cwd: folder(), env: () => process.env, spools: folder() };
  const { signal } = new AbortController();
  const plan = planCommand(shell, "echo written", 60);
  expect((await attachCommand(shell, plan, signal)).outcome).toBe("ok");

  expect(await attachCommand(shell, { ...plan, boot: "an earlier one" }, signal)).toMatchObject({
    outcome: "unknown",
    output: expect.stringContaining("written"),
  });
});
