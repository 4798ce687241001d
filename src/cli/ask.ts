import { isCancel, log, select, text } from "@clack/prompts";
import type { Engine, Run, Wait } from "../engine/index.js";
import { STEPS } from "../engine/index.js";
import { inert } from "../text.js";
import { describeQuestion } from "./report.js";

const output = process.stderr;

const STEPS_HINTS: Record<string, string> = {
  "go on": "with as many steps again",
  "start afresh": "undo its changes to the files, and try once more without skills",
  stop: "keep the files as they are",
};

async function answerTo({ callId, message = "", choices = [] }: Wait): Promise<string | undefined> {
  const isSteps = callId === STEPS;
  if (choices.length > 0) {
    const options = choices.map((value) => ({
      value,
      label: inert(value),
      hint: isSteps ? STEPS_HINTS[value] : undefined,
    }));
    const other = isSteps ? [] : [{ value: "", label: "Something else…" }];
    const chosen = await select({ message: inert(message), options: [...options, ...other], output });
    if (chosen !== "") return isCancel(chosen) ? undefined : chosen;
  }
  const typed = await text({
    message: choices.length > 0 ? "Your answer" : inert(message),
    validate: (value) => (value?.trim() ? undefined : "Type an answer. Ctrl-C leaves the run waiting."),
    output,
  });
  return isCancel(typed) ? undefined : typed;
}

/** Asks at the terminal, and passes the decision on. Undefined: the person leaves the run waiting. */
export async function askPerson(engine: Engine, id: string, wait: Wait): Promise<Run | undefined> {
  const call = wait.callId;
  if (wait.kind === "question") {
    const answer = await answerTo(wait);
    return answer === undefined ? undefined : engine.answer(id, answer, { call });
  }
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
