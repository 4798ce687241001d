import { isCancel, log, select, text } from "@clack/prompts";
import type { Engine } from "../engine/engine.js";
import type { Run } from "../engine/run.js";
import type { Wait } from "../state/waiting.js";
import { inert } from "../text.js";
import { describeQuestion } from "./report.js";

/** Asks at the terminal, and passes the decision on. Undefined: the person leaves the run waiting. */
export async function askPerson(engine: Engine, id: string, wait: Wait): Promise<Run | undefined> {
  const output = process.stderr;
  const call = wait.callId;
  log.warn(inert(describeQuestion(wait)), { output });
  const choice = await select({
    message: "Allow this?",
    options: [
      { value: "once", label: "Yes, once" },
      ...(wait.kind === "approval"
        ? [{ value: "always", label: `Yes, and always ${inert(wait.tool ?? "")} in this run` }]
        : []),
      { value: "deny", label: "No, and say why" },
    ],
    output,
  });
  if (isCancel(choice)) return undefined;
  if (choice !== "deny") return engine.approve(id, { call, always: choice === "always" || undefined });
  const reason = await text({ message: "Why? The model will see it.", output });
  return isCancel(reason) ? undefined : engine.deny(id, { call, reason: reason || undefined });
}
