import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BIN, project } from "../support/cli.js";
import { call, done, toolResults } from "../support/engine.js";
import { byStep } from "../support/model-server.js";
import { lacksTmux, terminal } from "../support/terminal.js";

test.skipIf(lacksTmux)(
  "on a terminal (tmux), the prompt offers once, deny with a reason, and always",
  async () => {
    const note = (word) => call("shell", { command: `echo ${word} >> log` });
    const { root, workspace, env, host, server } = await project({
      script: byStep(
        { text: "Streamed words.", ...note("first") },
        note("second"),
        note("third"),
        note("fourth"),
        done("All noted."),
      ),
    });
    await host();
    const { type, seen } = terminal(
      { root, workspace, env },
      `'${process.execPath}' '${BIN}' run Note --no-analyze`,
    );

    await seen(/Step 1\nStreamed words\..*echo first.*No, and say why/s);
    type("Enter");
    await seen(/✓ shell echo first >> log \(\d.*echo second.*No, and say why/s);
    type("Down", "Down", "Enter");
    await seen(/Why\?/);
    type("Not that one", "Enter");
    await seen(/echo third.*No, and say why/s);
    type("Down", "Enter");
    await seen(/All noted\.\nexit 0/);

    expect(readFileSync(join(workspace, "log"), "utf8")).toBe("first\nthird\nfourth\n");
    expect(toolResults(server.requests.at(-1))[1]).toContain("Not that one");
  },
);

test.skipIf(lacksTmux)("on a terminal (tmux), questions and spent steps are put to the person", async () => {
  const { root, workspace, env, host, server } = await project({
    script: byStep(
      call("ask_user", { question: "Which files?", choices: ["The logs", "All of them"] }),
      call("ask_user", { question: "How old?" }),
      done("Deleted."),
    ),
  });
  await host();
  const { type, seen } = terminal(
    { root, workspace, env },
    `'${process.execPath}' '${BIN}' run Delete --max-iterations 2`,
  );

  await seen(/Which files\?.*The logs.*All of them.*Something else/s);
  type("Enter");
  await seen(/◆ +How old\?/);
  type("A year", "Enter");
  await seen(/not done after 2 steps.*go on.*start afresh.*stop/s);
  type("Enter");
  await seen(/Deleted\.\nexit 0/);

  expect(toolResults(server.requests.at(-1))).toEqual(["The logs", "A year"]);
  // Nothing was changed, so there was no analysis.
  expect(server.requests).toHaveLength(3);
});

test("off a terminal, --ask-user makes the run wait, and `answer` goes on", async () => {
  const { refold, host } = await project({
    script: byStep(call("ask_user", { question: "Which files?", choices: ["The logs"] }), done("Deleted.")),
  });
  await host();
  const asked = await refold("run", "Delete", "--id", "a", "--ask-user");
  expect(asked.code).toBe(4);
  expect(asked.stderr).toContain("Waiting for an answer. Which files?\n  - The logs\n  refold answer a TEXT");
  expect(await refold("answer", "a", "The logs")).toMatchObject({ code: 0, stdout: "Deleted.\n" });
});
