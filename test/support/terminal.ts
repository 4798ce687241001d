import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { until } from "./files.js";

export const lacksTmux = spawnSync("tmux", ["-V"]).error !== undefined && !process.env.CI;

/** Runs a command in a real terminal, on a tmux server of the test's own. It prints `exit CODE` at the end. */
export function terminal({ root, workspace, env }, command) {
  const tmux = (...args) =>
    execFileSync("tmux", ["-S", join(root, "tmux"), "-f", "/dev/null", "-u", ...args], {
      env: { ...process.env, ...env },
      encoding: "utf8",
    });
  tmux("new-session", "-d", "-x", "120", "-y", "100", "-c", workspace, `${command}; echo exit $?; sleep 60`);
  onTestFinished(() => tmux("kill-server"));
  const screen = () => tmux("capture-pane", "-p");
  return {
    type: (...keys) => tmux("send-keys", ...keys),
    seen: (pattern) =>
      until(() => pattern.test(screen())).catch(() =>
        Promise.reject(new Error(`No ${pattern} in:\n${screen().trim()}`)),
      ),
  };
}
