import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { BIN, project } from "../support/cli.js";
import { call, done, toolResults } from "../support/engine.js";
import { until } from "../support/files.js";
import { byStep } from "../support/model-server.js";

const lacksTmux = spawnSync("tmux", ["-V"]).error !== undefined && !process.env.CI;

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
    const tmux = (...args) =>
      execFileSync("tmux", ["-S", join(root, "tmux"), "-f", "/dev/null", "-u", ...args], {
        env: { ...process.env, ...env },
        encoding: "utf8",
      });
    const seen = (pattern) => until(() => pattern.test(tmux("capture-pane", "-p", "-J")));
    tmux(
      "new-session",
      "-d",
      "-x",
      "120",
      "-y",
      "100",
      "-c",
      workspace,
      `'${process.execPath}' '${BIN}' run Note --no-analyze; echo exit $?; sleep 60`,
    );
    onTestFinished(() => tmux("kill-server"));

    await seen(/Step 1\nStreamed words\..*echo first.*No, and say why/s);
    tmux("send-keys", "Enter");
    await seen(/✓ shell echo first >> log \(\d.*echo second.*No, and say why/s);
    tmux("send-keys", "Down", "Down", "Enter");
    await seen(/Why\?/);
    tmux("send-keys", "Not that one", "Enter");
    await seen(/echo third.*No, and say why/s);
    tmux("send-keys", "Down", "Enter");
    await seen(/All noted\.\nexit 0/);

    expect(readFileSync(join(workspace, "log"), "utf8")).toBe("first\nthird\nfourth\n");
    expect(toolResults(server.requests.at(-1))[1]).toContain("Not that one");
  },
);
