import type { Message, ModelRequest, ToolSpec } from "../../models/protocol.js";
import { FINISH } from "../../tools/finish.js";
import { LOOP_TOOLS } from "../loop/own-tools.js";
import { requestOf } from "../loop/request.js";
import { RESERVED_TOOL_NAMES } from "../loop/tool-names.js";
import type { RunState } from "../state.js";
import { isSameToBehaviour1, isSpecOfBehaviour1, systemOfBehaviour1 } from "./behaviour-1.js";

export interface RecordedRequest {
  /** The state that the request came from. */
  state: RunState;
  /** The system message that its phase began with. */
  firstSystem: string;
}

export interface Difference {
  where: string;
  /** Each as JSON. */
  recorded: string;
  now: string;
  /** How many parts were the same before it. */
  agreed: number;
}

type Part = [where: string, recorded: unknown, now: unknown];

export function firstDifference(recorded: RecordedRequest, now: ModelRequest): Difference | undefined {
  const parts = [toolsPart(recorded, now), systemPart(recorded, now), ...messageParts(recorded, now)];
  for (const [agreed, [where, ...values]] of parts.entries()) {
    const [then, present] = values.map((value) => JSON.stringify(value) ?? "nothing") as [string, string];
    if (then !== present) return { where, recorded: then, now: present, agreed };
  }
  return undefined;
}

/** Of a built-in tool, the user controls only whether it is offered. */
function toolsPart({ state }: RecordedRequest, now: ModelRequest): Part {
  const usersPart = (spec: ToolSpec): unknown[] => {
    const { name, description, parameters } = spec;
    if (Object.hasOwn(LOOP_TOOLS, name) && LOOP_TOOLS[name]?.().spec.description === description) return [];
    if (name === FINISH) return [{ name, parameters }];
    return RESERVED_TOOL_NAMES.includes(name) ? [name] : [spec];
  };
  const asRecorded = (spec: ToolSpec): ToolSpec =>
    state.transcript.tools.find((old) => isSpecOfBehaviour1(state, old, spec)) ?? spec;
  return [
    "its tools",
    state.transcript.tools.flatMap(usersPart),
    now.tools.map(asRecorded).flatMap(usersPart),
  ];
}

function systemPart({ state, firstSystem }: RecordedRequest, now: ModelRequest): Part {
  const comparable = (system = ""): string => {
    const timeless = system.replace(/\n\n(Today is \w+, [\d-]+\.|Your budget is .*)(?=\n\n|$)/g, "");
    return state.run.behaviour === 1 ? systemOfBehaviour1(timeless) : timeless;
  };
  const present = comparable(now.messages[0]?.content);
  // Behaviour 1 took the skills' text away after the first step, unless it was told to keep it.
  const hasKeptSkills = state.run.behaviour === 1 && present === comparable(firstSystem);
  return ["message 0 (system)", hasKeptSkills ? present : comparable(state.transcript.system), present];
}

/** The briefing, reminders and summaries tell of one moment. These two notes follow from the user's options. */
function isCompared(message: Message): boolean {
  if (message.role !== "user" || !message.internal) return message.role !== "system";
  return /^(That was step|The task is not done yet)/.test(message.content);
}

/** The opening and the latest step. Each earlier step has had its turn, and a compaction may fall elsewhere now. */
function messageParts({ state }: RecordedRequest, now: ModelRequest): Part[] {
  const { messages, purpose } = requestOf(state);
  const openers = state.transcript.opening.filter(isCompared).length;
  const comparedIn = (all: Message[]): Message[] => {
    const compared = all.filter(isCompared);
    const latest = compared.findLastIndex(({ role }) => role === "assistant");
    // An analysis opens with one run's ids and times.
    const opening = purpose === "analysis" ? [] : compared.slice(0, openers);
    const isAllCompacted = state.phase.steps > 0 && state.transcript.window.length === 0;
    return [...opening, ...(isAllCompacted ? [] : compared.slice(Math.max(openers, latest)))];
  };
  const [then, present] = [comparedIn(messages), comparedIn(now.messages)];
  return Array.from({ length: Math.max(then.length, present.length) }, (_, index): Part => {
    const [old, fresh] = [then[index], present[index]];
    const where = old
      ? `message ${messages.indexOf(old)} (${old.role})`
      : `a further message (${fresh?.role})`;
    const isSame = old && fresh && isSameToBehaviour1(state, old, fresh);
    return [where, shown(old), shown(isSame ? old : fresh)];
  });
}

function shown(message: Message | undefined): unknown {
  if (message?.role === "assistant") return { ...message, model: undefined };
  // What follows the first paragraph of that note names refold's own tools.
  const isGoOnNote =
    message?.role === "user" && message.internal && message.content.startsWith("That was step");
  return isGoOnNote ? message.content.split("\n\n")[0] : message;
}
