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
