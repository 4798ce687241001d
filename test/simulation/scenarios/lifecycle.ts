import type { Scenario } from "../scenario.js";
import { calls, type Fixed, times } from "./shorthand.js";

/** Phase 1 runs out of steps, and phase 2 has enough. */
const skillFails = (options = {}, ...names: string[]): Scenario => ({
  skill: "picked",
  phase1: [calls("look", ...names)],
  options: { maxIterations: 1, ...options },
});
const asks = { maxIterations: 1, onMaxIterations: "ask" } as const;
const learning: Scenario = {
  skill: "picked",
  suggestions: ["fix"],
  options: { analyze: true, evolution: "auto" },
};

export const LIFECYCLE: Record<string, Fixed> = {
  "no-skill": { ends: "success", toolsOnly: [calls("look", "look"), { say: "more" }, calls("put", "pay")] },
  "one-payment": { ends: "success", toolsOnly: [calls("pay")] },
  "skill-passed-over": { ends: "success", skill: "passed over" },
  "skill-works": { ends: "success", skill: "picked", phase1: [calls("retrieve_skill"), calls("refund")] },
  fallback: { ends: "success", workspace: true, ...skillFails({}, "write_file", "edit_file") },
  "fallback-approved": { ends: "success", workspace: true, ...skillFails({}, "pay", "shred") },
  "fallback-denied": { ends: "incomplete", ...skillFails({}, "pay"), decisions: ["deny"] },
  "fallback-cancelled": {
    ends: "cancelled",
    ...skillFails({ onSkillFailure: "ask" }),
    decisions: ["cancel"],
  },
  "fatal-tool": { ends: "failed", toolsOnly: [calls("pay fatal", "look")] },
  "out-of-steps": { ends: "incomplete", toolsOnly: [calls("look")], options: { maxIterations: 1 } },
  "gave-up": { ends: "incomplete", toolsOnly: [calls("give_up", "pay")] },
  "gave-up-on-skill": { ends: "success", skill: "picked", phase1: [calls("give_up")] },
  question: { ends: "success", toolsOnly: [calls("ask_user", "pay ask")], options: { askUser: true } },
  "more-steps": { ends: "success", ...skillFails(asks), decisions: ["go on"] },
  "stop-at-steps": { ends: "incomplete", ...skillFails(asks), decisions: ["stop"] },
  ...Object.fromEntries(
    ["look", "pay"].flatMap((tool) => {
      const chosen = { ends: "success", options: asks, decisions: ["start afresh"] };
      return [
        [`afresh-after-${tool}`, { ...chosen, toolsOnly: [calls(tool)] }],
        [`afresh-after-skill-and-${tool}`, { ...skillFails({}, tool), ...chosen }],
      ];
    }),
  ),
  "resumed-with-more-steps": {
    ends: "success",
    toolsOnly: [calls("pay")],
    options: { maxIterations: 1 },
    goesOn: true,
  },
  "retried-after-fatal": { ends: "success", toolsOnly: [calls("pay", "pay fatal"), calls("pay")], retry: {} },
  "retried-after-analysis": {
    ends: "success",
    workspace: true,
    toolsOnly: [calls("pay", "write_file"), calls("pay")],
    options: { maxIterations: 1, analyze: true },
    retry: { maxIterations: 5 },
    checkpointEvery: 3,
  },
  "retried-before-a-phase": { ends: "success", intrusions: [{ act: "delay", in: "preparing" }], retry: {} },
  "retried-after-cleanup": {
    ends: "success",
    ...skillFails(),
    intrusions: [{ act: "delay", in: "cleanup" }],
    retry: {},
  },
  "retried-in-a-session": {
    ends: "success",
    toolsOnly: [calls("pay fatal"), calls("pay")],
    messages: [],
    deliveryFailures: 1,
    retry: {},
  },
  "retried-after-a-later-turn": {
    ends: "failed success",
    toolsOnly: [calls("pay fatal")],
    messages: ["followup"],
    retry: {},
  },
  "retried-harness": { ends: "success", attempts: ["broken"], retry: {} },
  analysis: { ends: "success", ...learning, suggestions: ["fix", "derived", "captured"] },
  // A bad skill is fixed, the fix works, and a worse version after it fails twice.
  "learning-circle": {
    ends: "success success success success success",
    ...learning,
    ...skillFails(learning.options),
    sequels: [learning, ...times(2, skillFails(learning.options)), { skill: "picked" }].map((run) =>
      structuredClone(run),
    ),
  },
  "cancel-queued": { ends: "cancelled", queued: true, decisions: ["cancel"] },
};

/** A cancel and a timeout in each state of the run that takes them. */
export const STOPS: Record<string, Fixed> = Object.fromEntries(
  Object.entries<Scenario>({
    preparing: {},
    selectingSkills: { skill: "picked" },
    toolsOnly: { toolsOnly: [calls("pay", "pay")] },
    phase1: { skill: "picked" },
    cleanup: skillFails(),
    phase2: skillFails(),
    analyzing: learning,
    evolving: learning,
    writingSkills: learning,
  }).flatMap(([state, scenario]) =>
    (["cancel", "delay"] as const).map((act) => {
      const stopped = act === "cancel" ? "cancelled" : "incomplete";
      const at = state === "toolsOnly" ? "after side effect" : undefined;
      const ends = scenario === learning ? "success" : stopped;
      return [`${act}-in-${state}`, { ...scenario, ends, intrusions: [{ act, in: state, at }] }];
    }),
  ),
);
