import { join } from "node:path";
import { DEADLINE_SECONDS } from "./clock.js";
import { verifyCommand } from "./files.js";
import { MODELS } from "./model.js";
import { HARNESS } from "./outside.js";
import type { World } from "./world.js";

export const SESSION = "chat";

/** How each run of the scenario in hand is started. */
export function startOptions({ scenario, root }: World) {
  const { options, workspace, skill, verifyFailures, queued, messages, rivals, deliveryFailures, attempts } =
    scenario;
  return {
    task: "Tidy the notes.",
    model: MODELS[0],
    timeout: DEADLINE_SECONDS,
    analysisTimeout: DEADLINE_SECONDS,
    workspace: workspace ? join(root, "workspace") : undefined,
    skills: skill && [join(root, "skills")],
    verify: verifyFailures === undefined ? undefined : verifyCommand(verifyFailures),
    detach: queued,
    sessionKey: messages && SESSION,
    lane: rivals ? "main" : undefined,
    deliver: deliveryFailures === undefined ? undefined : { to: "reader" },
    harness: attempts && HARNESS,
    ...options,
  };
}
