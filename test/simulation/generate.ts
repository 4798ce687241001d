import { CHARTS } from "../../src/agent/charts/charts.js";
import { ACTS, type Act } from "./acts.js";
import { MCP_TOOLS } from "./mcp.js";
import { QUEUES } from "./messages.js";
import { FAULTS, type Fault, MODELS } from "./model.js";
import { type Random, randomOf } from "./random.js";
import type { Intrusion, Scenario, Turn } from "./scenario.js";
import { SCENARIOS } from "./scenarios/index.js";
import { CLIENT_TOOL, MCP_PREFIX } from "./tools.js";

const STATES = Object.values(CHARTS).flatMap((machine) => Object.keys(machine.states));
const DECISIONS: Act[] = ACTS.filter((act) => act !== "close");
const PRICES = Object.fromEntries(MODELS.map((model) => [model, { input: 10_000, output: 10_000 }]));
/** Real processes cost a hundred times what the rest does. */
const SHELL_SHARE = 0.02;

const VARIED = Object.values(SCENARIOS).filter(({ verifyFailures }) => verifyFailures === undefined);

export function generate(seed: string): Scenario {
  const random = randomOf(`${seed} scenario`);
  return random.chance(0.2) ? variation(random) : invention(random);
}

/** The fixed scenarios go where chance seldom does, so they are disturbed at any moment too. */
function variation(random: Random): Scenario {
  const { ends: _ends, intrusions = [], ...scenario } = random.pick(VARIED);
  const more = random.some(1, 3, () => ({ ...intrusionOf(random), in: undefined, skip: random.int(0, 90) }));
  return { ...scenario, intrusions: [...intrusions, ...more] };
}

/** Each has a few features of its own, since a mix of them all would seldom get far with any. */
function invention(random: Random): Scenario {
  const { chance, pick, int, some } = random;
  const maybe = <T>(odds: number, value: T) => (chance(odds) ? value : undefined);

  const shell = chance(SHELL_SHARE);
  const workspace = shell || chance(0.15);
  const skill = maybe(0.35, chance(0.85) ? ("picked" as const) : ("passed over" as const));
  const outside = !shell && chance(0.06);
  // The audit of files expects one writer.
  const isShared = !workspace && !outside;
  const spawns = isShared && chance(0.12);
  const messages = isShared
    ? maybe(
        spawns ? 0.5 : 0.1,
        some(0, 2, () => pick(QUEUES)),
      )
    : undefined;
  const rivals = isShared ? maybe(0.04, int(1, 3)) : undefined;
  const mcp = chance(0.07);
  const client = chance(0.05);
  const askUser = chance(0.08);
  const tools = [
    ...(askUser ? ["ask_user"] : []),
    ...(chance(0.06) ? ["give_up"] : []),
    ...(spawns ? [messages && chance(0.7) ? "spawn_agent stream" : "spawn_agent"] : []),
    ...(mcp ? MCP_TOOLS : []),
    ...(client ? [CLIENT_TOOL.name] : []),
    ...some(1, 3, () => pick(["look", "look", "put", "refund", "pay", "pay"])),
    ...(workspace ? ["write_file", "edit_file", pick(["read_file", "shred", "write_file notes.txt"])] : []),
    ...(shell ? ["shell", "shell"] : []),
    ...(chance(0.15) ? [pick(["broken", "no-such-tool!", "retrieve_skill"])] : []),
  ];
  const faults = chance(0.45) ? some(1, 4, () => pick(Object.keys(FAULTS) as Fault[])) : [];
  const askOdds = pick([0, 0.2, 0.7]);
  const turns = (most: number, names = tools) => some(0, most, () => turnOf(random, names, faults, askOdds));
  const analyze = chance(0.25);
  const budgeted = chance(spawns || outside ? 0.3 : 0.12);
  const orMessage = (act: Act): Act => (messages && chance(0.4) ? `send ${pick(QUEUES)}` : act);
  const intrusions = some(1, 4, () => intrusionOf(random)).map((one) => ({
    ...one,
    act: orMessage(one.act),
  }));

  return {
    workspace,
    skill,
    options: {
      model: pick(MODELS),
      fallback: maybe(
        0.4,
        some(1, 2, () => pick(MODELS)),
      ),
      maxAttempts: maybe(0.4, int(1, 2)),
      rideOut: maybe(0.3, pick([0, 5])),
      maxIterations: maybe(skill ? 0.7 : 0.15, int(1, 4)),
      contextBudget: maybe(0.2, int(50, 700)),
      ...(budgeted && (chance(0.5) ? { tokenBudget: int(1, 400) } : { maxCost: int(1, 4), prices: PRICES })),
      completion: maybe(0.1, "reply"),
      outputSchema: maybe(0.1, { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] }),
      yes: maybe(0.1, true),
      askUser,
      onMaxIterations: maybe(0.3, "ask"),
      onUnknown: maybe(0.4, "wait"),
      onSkillFailure: maybe(0.5, pick(["retry", "ask", "stop"] as const)),
      allowTools: mcp ? maybe(0.6, [`${MCP_PREFIX}*`]) : undefined,
      clientTools: client ? [CLIENT_TOOL] : undefined,
      analyze: analyze && pick([true, true, "auto"] as const),
      evolution: maybe(0.7, "auto"),
    },
    ...(skill === "picked" ? { phase1: turns(5), phase2: turns(3) } : { toolsOnly: turns(6) }),
    analyzing: analyze ? turns(2, ["read_file", "list_files"]) : undefined,
    suggestions: analyze ? some(0, 3, () => pick(["fix", "derived", "captured"] as const)) : undefined,
    verifyFailures: shell ? maybe(0.6, int(0, 1)) : undefined,
    consultFaults: faults.length > 0 ? some(0, 2, () => pick(faults)) : undefined,
    others: spawns || messages || rivals ? turns(2, ["look", "put", "pay"]) : undefined,
    messages,
    rivals,
    laneCap: rivals || (spawns && chance(0.5)) ? pick([1, 1, 2]) : undefined,
    deliveryFailures: maybe(0.1, pick([0, 0, 1, 4, 12])),
    attempts: outside ? some(0, 2, () => pick(["done", "overloaded", "broken"] as const)) : undefined,
    permissions: outside ? int(0, 3) : undefined,
    queued: chance(0.05),
    intrusions: maybe(0.6, intrusions),
    decisions: maybe(
      0.7,
      some(1, 6, () => orMessage(pick(DECISIONS))),
    ),
    forkAt: maybe(0.15, random.next()),
    forkMessage: maybe(0.4, "Try another way."),
    goesOn: maybe(0.3, true),
    sequels: skill && analyze && !workspace ? some(0, 5, () => sequelOf(random)) : undefined,
    checkpointEvery: chance(0.04) ? 1000 : pick([1, 4, 7, 7, 10]),
  };
}

/** A short run that uses what the earlier ones learnt. */
function sequelOf({ chance, pick, some }: Random): Scenario {
  return {
    skill: "picked",
    phase1: chance(0.6) ? [{ say: "more" }] : [],
    options: { maxIterations: 1, analyze: chance(0.7), evolution: "auto" },
    suggestions: some(0, 2, () => pick(["fix", "derived"] as const)),
  };
}

function turnOf({ chance, pick, some }: Random, tools: string[], faults: Fault[], askOdds: number): Turn {
  const call = () => {
    const name = pick(tools);
    if (MCP_TOOLS.includes(name)) return chance(0.3) ? `${name} ${pick(["fail", "lost", "stale"])}` : name;
    if (name.includes("_")) return name;
    const words = [
      chance(askOdds) && "ask",
      chance(0.1) && "fail",
      chance(0.02) && "fatal",
      chance(0.01) && "long",
    ];
    return [name, ...words].filter(Boolean).join(" ");
  };
  const failing = faults.length > 0 && chance(0.5) ? some(1, 6, () => pick(faults)) : undefined;
  if (chance(0.2)) return { faults: failing, say: pick(["more", "empty", "cut"] as const) };
  return {
    faults: failing,
    calls: some(1, 3, call),
    say: chance(0.1) ? pick(["done", "more"] as const) : undefined,
  };
}

function intrusionOf({ chance, pick, int }: Random): Intrusion {
  const act = chance(0.5)
    ? pick(ACTS)
    : pick(["steer", "steer", "switch", "cancel", "delay", "close"] as const);
  const direct = chance(0.15);
  return chance(0.5)
    ? { act, direct, in: pick(STATES), skip: int(0, 6) }
    : { act, direct, skip: int(0, 150) };
}
