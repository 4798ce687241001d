import type { Scenario, Turn } from "./scenario.js";

/** A scenario that was written by hand, and the statuses of its runs when nothing crashes. */
type Fixed = Scenario & { ends: string };

const calls = (...names: string[]): Turn => ({ calls: names });
const times = <T>(count: number, item: T): T[] => Array.from({ length: count }, () => structuredClone(item));
/** Phase 1 runs out of steps, and phase 2 has enough. */
const skillFails = (options = {}, ...names: string[]): Scenario => ({
  skill: "picked",
  phase1: [calls("look", ...names)],
  options: { maxIterations: 1, ...options },
});
const learning: Scenario = {
  skill: "picked",
  suggestions: ["fix"],
  options: { analyze: true, evolution: "auto" },
};
const verified: Scenario = { workspace: true, verifyFailures: 0 };

const LIFECYCLE: Record<string, Fixed> = {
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
const STOPS: Record<string, Fixed> = Object.fromEntries(
  Object.entries<Scenario>({
    preparing: {},
    selectingSkills: { skill: "picked" },
    toolsOnly: { toolsOnly: [calls("pay", "pay")] },
    phase1: { skill: "picked" },
    cleanup: skillFails(),
    phase2: skillFails(),
    analyzing: learning,
    evolving: learning,
  }).flatMap(([state, scenario]) =>
    (["cancel", "delay"] as const).map((act) => {
      const stopped = act === "cancel" ? "cancelled" : "incomplete";
      const at = state === "toolsOnly" ? "after side effect" : undefined;
      const ends = scenario === learning ? "success" : stopped;
      return [`${act}-in-${state}`, { ...scenario, ends, intrusions: [{ act, in: state, at }] }];
    }),
  ),
);

const STEPS: Record<string, Fixed> = {
  "one-approval": { ends: "success", toolsOnly: [calls("pay", "pay ask")] },
  approvals: {
    ends: "success",
    toolsOnly: [calls(...times(5, "pay ask")), calls("put ask", "put ask"), { calls: ["look"], say: "done" }],
    decisions: ["approve last", "deny last", "edit", "deny first", "approve", "approve always"],
  },
  "approvals-by-inbox": {
    ends: "success",
    toolsOnly: [calls(...times(3, "pay ask"))],
    intrusions: [
      { act: "approve first", in: "waitingApproval", at: "after append" },
      { act: "approve last", at: "before side effect" },
      { act: "deny first", at: "after side effect" },
    ],
  },
  steering: {
    ends: "success",
    toolsOnly: [calls("look"), { say: "done" }],
    intrusions: [
      { act: "steer", at: "before side effect" },
      { act: "steer", at: "in model call", skip: 1 },
    ],
  },
  "close-and-sleep": {
    ends: "success",
    toolsOnly: [calls("put"), calls("look")],
    intrusions: [
      { act: "close", at: "before side effect" },
      { act: "sleep", at: "in model call", skip: 1 },
    ],
  },
  "unknown-outcome": {
    ends: "success",
    toolsOnly: [calls("pay"), calls("pay")],
    options: { onUnknown: "wait" },
    intrusions: [0, 1].map((skip) => ({ act: "resume", direct: true, at: "after side effect", skip })),
    decisions: ["approve", "deny"],
  },
  budget: {
    ends: "success",
    toolsOnly: times(2, calls("look")),
    options: { tokenBudget: 100 },
    decisions: ["resume"],
  },
  compaction: {
    ends: "success",
    toolsOnly: [calls("look long"), ...times(3, calls("look")), calls("look long")],
    options: { contextBudget: 1000 },
  },
  "compaction-repeated": {
    ends: "success",
    toolsOnly: times(4, calls("look")),
    options: { tokenBudget: 400 },
    decisions: ["smaller context"],
  },
  "steps-lowered": {
    ends: "incomplete",
    toolsOnly: times(2, calls("look")),
    options: { tokenBudget: 100 },
    decisions: ["fewer steps"],
  },
  overflow: { ends: "success", toolsOnly: [calls("look"), calls("look"), { faults: ["overflow"] }] },
  verify: {
    ends: "success",
    ...verified,
    verifyFailures: 1,
    toolsOnly: [{ say: "done" }, { calls: ["shell"], say: "done" }],
  },
  "verify-cancelled": {
    ends: "cancelled",
    ...verified,
    intrusions: [{ act: "cancel", in: "verifying", at: "after append", skip: 1 }],
  },
};

const MODEL_CALLS: Record<string, Fixed> = {
  "keys-and-models": {
    ends: "success",
    toolsOnly: [{ faults: ["rate_limit", "auth", "billing", "model_not_found"], say: "empty" }],
    options: { model: "keyed/large", fallback: ["strict/other", "local/small", "keyed/medium"] },
  },
  outage: {
    ends: "success",
    toolsOnly: [calls("look"), { faults: ["connection", "timeout", "overloaded", "server", "long_wait"] }],
  },
  corrections: { ends: "failed", toolsOnly: [{ faults: ["reasoning", ...times(3, "bad_call" as const)] }] },
  aborted: { ends: "success", toolsOnly: [{ faults: ["abort", "format"] }] },
  refused: { ends: "failed", toolsOnly: [{ faults: ["refusal"] }] },
  "model-gone": { ends: "failed", toolsOnly: [{ faults: ["fatal"] }] },
  "too-large-for-one": {
    ends: "success",
    toolsOnly: [{ faults: ["overflow"] }],
    options: { fallback: ["keyed/large"] },
  },
  "outage-in-analysis": { ends: "success", analyzing: [{ faults: ["auth"] }], options: { analyze: true } },
  "second-long-wait": { ends: "success", toolsOnly: [calls("look"), { faults: times(2, "long_wait") }] },
  switched: { ends: "success", intrusions: [{ act: "switch", at: "in model call" }] },
};

const FORKS: Record<string, Fixed> = Object.fromEntries(
  ["thinking", "toolCalling", "waitingApproval", "waitingBudget"].map((forkAt) => [
    `fork-in-${forkAt}`,
    { ends: "success success", toolsOnly: [calls("pay", "pay ask")], options: { tokenBudget: 100 }, forkAt },
  ]),
);

const CLIENT_TOOLS = [{ name: "consult", description: "Asks the caller.", parameters: { type: "object" } }];
/** The child needs an approval, so its parent has to wait for it. */
const parent: Scenario = { toolsOnly: [calls("spawn_agent")], others: [calls("pay ask")] };

const TIES: Record<string, Fixed> = {
  child: { ends: "success success", ...parent },
  children: {
    ends: "success success success",
    toolsOnly: [calls("spawn_agent", "spawn_agent"), calls("look"), calls("look")],
    others: [calls("pay")],
  },
  "child-cancelled": {
    ends: "cancelled cancelled",
    ...parent,
    intrusions: [{ act: "cancel", in: "waitingChildren" }],
  },
  "fork-in-waitingChildren": { ends: "success success success", ...parent, forkAt: "waitingChildren" },
  session: {
    ends: "success success success",
    toolsOnly: [calls("pay ask")],
    others: [calls("pay")],
    followers: 2,
  },
  delivery: { ends: "success", deliveryFailures: 4, options: { analyze: true } },
  "delivery-cancelled": { ends: "success", deliveryFailures: 9, decisions: ["cancel"] },
  "client-tool": {
    ends: "success",
    toolsOnly: [calls("consult", "pay ask")],
    options: { clientTools: CLIENT_TOOLS },
  },
  harness: { ends: "success", attempts: ["overloaded"], options: { fallback: ["keyed/large"] } },
  "harness-broken": { ends: "failed", attempts: ["broken"] },
  "harness-budget": {
    ends: "success success",
    ...verified,
    verifyFailures: 1,
    attempts: [],
    options: { tokenBudget: 100 },
    forkAt: "waitingBudget",
  },
  "harness-unverified": {
    ends: "incomplete",
    ...verified,
    verifyFailures: 1,
    attempts: [],
    options: { maxIterations: 1 },
  },
};

/** Between them these take every transition of every machine, with no luck needed. */
export const SCENARIOS = { ...LIFECYCLE, ...STOPS, ...STEPS, ...MODEL_CALLS, ...FORKS, ...TIES };
