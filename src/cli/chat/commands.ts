import { codeOf, RefoldError } from "../../base/errors.js";
import type { Labels } from "../../base/labels.js";
import { oneLine, plural } from "../../base/text.js";
import {
  changeSession,
  labelOf,
  openLibrary,
  ownerOf,
  revertRun,
  runsOfSession,
  type Session,
  type settingsFor,
  somePaths,
  usageReport,
  WHY_SAVED,
} from "../../engine/index.js";
import type { Connection } from "../connect.js";
import { paint } from "../terminal.js";
import { changedFiles, diffLines, fileLine } from "../tui/changes.js";
import { dim, facts, plain, truncate, width, wrap } from "../tui/format.js";

type PricedUsage = Awaited<ReturnType<typeof usageReport>>["total"];

/** A chat, as its commands see it. */
export interface Chat {
  readonly connection: Connection;
  readonly key: string;
  readonly model: string;
  session(): Promise<Session>;
  /** What the next turn will run with. */
  settings(): ReturnType<typeof settingsFor> & { labels?: Labels };
  /** Does work that is no turn, with a status on the screen. Messages wait for it, and Esc aborts its signal. */
  busy(status: string, work: (signal: AbortSignal) => Promise<string[]>): void;
  switchModel(name: string): Promise<void>;
  goOn(): Promise<string[]>;
  startAnew(): Promise<string[]>;
  leave(): Promise<void>;
}

interface SlashCommand {
  description: string;
  argumentHint?: string;
  /** It cannot be used while a turn is under way. */
  needsRest?: boolean;
  /** Returns the lines to print. */
  run(chat: Chat, argument: string): Promise<string[]>;
}

const KEYS = [
  ["!COMMAND", "run it yourself; the model sees the output"],
  ["@PATH", "attach a file to the message"],
  ["Enter", "send; during a turn, steer it"],
  ["Ctrl-J", "a new line (or Alt-Enter)"],
  ["↑ ↓", "earlier messages"],
  ["Tab", "complete a command or a path"],
  ["Esc", "stop the turn (or Ctrl-C)"],
  ["Ctrl-D", "leave; the chat is kept"],
];

const say = (text: string): string[] => wrap(plain(text));
const undoOf = (run: string): string => `undo:${run}`;

async function help(): Promise<string[]> {
  const commands = Object.entries(COMMANDS).map(([name, { argumentHint = "", description }]) => [
    `/${name} ${argumentHint}`,
    description,
  ]);
  const rows = (pairs: string[][]): string[] =>
    pairs.flatMap(([name = "", text = ""]) => wrap(text, paint("cyan", name.padEnd(15))));
  return [...rows(commands), "", ...rows(KEYS)];
}

/** The chat's turns that have not been undone, oldest first. */
async function standingTurns(chat: Chat): Promise<{ id: string; task: string }[]> {
  const session = await chat.session();
  return (await runsOfSession(chat.connection.runtime, session)).filter(
    ({ id }) => !session.told.includes(undoOf(id)),
  );
}

async function diff(chat: Chat): Promise<string[]> {
  const blocks: string[][] = [];
  for (const { id, task } of await standingTurns(chat)) {
    const files = await changedFiles(chat.connection.runtime, id, {}, Number.POSITIVE_INFINITY);
    if (files.length > 0) blocks.push([truncate(dim(`For "${plain(oneLine(task, 200))}"`))]);
    for (const file of files)
      blocks.push([...wrap(paint("bold", fileLine(file))), ...diffLines(file.hunks, width()), ""]);
  }
  return blocks.length > 0 ? blocks.flat().slice(0, -1) : say("This chat has changed no file.");
}

async function undo(chat: Chat): Promise<string[]> {
  const { runtime, engine, command } = chat.connection;
  for (const { id, task } of (await standingTurns(chat)).toReversed()) {
    if ((await changedFiles(runtime, id, {}, 0)).length === 0) continue;
    // A run keeps its hold for a moment after its answer.
    await (await engine.get(id)).result();
    const { files, kept, lost, movedAside, saved, aside } = await revertRun(runtime, id).catch((error) => {
      if (codeOf(error) !== "files_changed") throw error;
      throw new RefoldError("files_changed", `${error.message}\n${command("revert", id, "PATH")}`);
    });
    const removed = files.filter(({ change }) => change === "deleted");
    const restored = files.filter(({ change }) => change !== "deleted");
    const paths = somePaths(files.map(labelOf));
    const text = `[The user has undone the changes to files that were made for ${JSON.stringify(oneLine(task, 200))}. These are as they were before it: ${paths || "none"}.]`;
    await changeSession(runtime, chat.key, () => [{ type: "session.told", data: { id: undoOf(id), text } }]);
    return [
      `Undid the changes for "${oneLine(task, 60)}".`,
      ...(restored.length > 0 ? [`Restored ${somePaths(restored.map(labelOf))}.`] : []),
      ...(removed.length > 0 ? [`Removed ${somePaths(removed.map(labelOf))}.`] : []),
      ...kept.map(({ path, reason }) => `Kept ${path}: ${reason}`),
      ...(lost.length > 0 ? [`Could not bring back ${somePaths(lost)}, which no snapshot holds.`] : []),
      ...(movedAside.length > 0 ? [`Moved ${somePaths(movedAside)} to ${aside}.`] : []),
      ...(saved.length > 0 ? [`Saved ${somePaths(saved)} in ${aside}. ${WHY_SAVED}`] : []),
    ].flatMap(say);
  }
  return say("There is nothing to undo.");
}

async function model(chat: Chat, name: string): Promise<string[]> {
  if (name !== "") {
    await chat.switchModel(name);
    return say(`The model is now ${name}.`);
  }
  const { allowedModels, defaults } = chat.connection.runtime;
  const named = [
    defaults.model ?? [],
    defaults.fallback ?? [],
    Object.keys(defaults.prices ?? {}),
    Object.keys((await chat.session()).byModel),
  ];
  const others = [...new Set(allowedModels ?? named.flat())].filter((other) => other !== chat.model);
  return say(
    `The model is ${chat.model}. Change it with /model NAME.${others.length > 0 ? `\nAlso known here: ${others.join(", ")}.` : ""}`,
  );
}

async function cost(chat: Chat): Promise<string[]> {
  const { runtime } = chat.connection;
  const turns = await runsOfSession(runtime, await chat.session());
  const reports = await Promise.all(turns.map(({ id }) => usageReport(runtime, id)));
  const used = reports.flatMap(({ byModel }) => Object.entries(byModel));
  if (used.length === 0) return say("This chat has used no tokens yet.");
  const row = (name: string, parts: PricedUsage[]): string[] => {
    const sum = (field: keyof PricedUsage): number =>
      parts.reduce((total, part) => total + (part[field] ?? 0), 0);
    const count = (field: keyof PricedUsage): string => sum(field).toLocaleString("en");
    return facts([
      paint("bold", plain(name)),
      `${count("inputTokens")} tokens in${sum("cachedTokens") > 0 ? ` (${count("cachedTokens")} cached)` : ""}`,
      `${count("outputTokens")} out`,
      parts.every((part) => part.cost !== null) && `cost ${sum("cost").toFixed(4)}`,
    ]);
  };
  const models = [...new Set(used.map(([name]) => name))];
  const unpriced = models.filter((name) =>
    used.some(([other, usage]) => other === name && usage.cost === null),
  );
  return [
    ...models.flatMap((name) =>
      row(
        name,
        used.flatMap(([other, usage]) => (other === name ? usage : [])),
      ),
    ),
    ...(models.length > 1
      ? row(
          `All ${plural(turns.length, "turn")}`,
          used.map(([, usage]) => usage),
        )
      : []),
    ...(unpriced.length > 0
      ? say(`To see the cost, add ${unpriced.join(" and ")} to "prices" in the config.`).map(dim)
      : []),
  ];
}

async function compact(chat: Chat): Promise<string[]> {
  if ((await chat.session()).history.length === 0) return say("There is nothing to compact.");
  chat.busy("Summarising. Esc stops it", async (signal) => {
    const session = await chat.connection.engine.sessions.compact(chat.key, { signal }).catch((error) => {
      if (error !== signal.reason) throw error;
    });
    if (!session) return say("Stopped. The conversation is as it was.");
    return [
      ...say("The model now has a summary in place of the conversation."),
      ...say(session.summary ?? "").map(dim),
    ];
  });
  return [];
}

async function skills(chat: Chat): Promise<string[]> {
  const { runtime } = chat.connection;
  const { labels, ...settings } = chat.settings();
  if (settings.skillSelection === "off") return say("This chat uses no skills.");
  const library = await openLibrary(runtime, settings.skills, ownerOf(runtime, { settings, labels }));
  const lines = library.skills.flatMap(({ name, description, leftOut }) =>
    wrap(
      `${paint("cyan", plain(name))}  ${plain(leftOut ? `Left out: ${leftOut}.` : oneLine(description, 160))}`,
    ),
  );
  return [
    ...(lines.length > 0 ? lines : say("There are no skills. Write one as .agents/skills/NAME/SKILL.md.")),
    ...library.warnings.flatMap(say).map(dim),
  ];
}

export const COMMANDS: Record<string, SlashCommand> = {
  help: { description: "list the commands and keys", run: help },
  diff: { description: "show what this chat has changed", run: diff },
  undo: { description: "undo the last turn's changes", needsRest: true, run: undo },
  model: { description: "show or change the model", argumentHint: "[NAME]", run: model },
  cost: { description: "show the tokens and cost so far", run: cost },
  skills: { description: "list the skills that the model can use", run: skills },
  compact: { description: "summarise the conversation, to free up context", needsRest: true, run: compact },
  continue: { description: "go on with an unfinished turn", needsRest: true, run: (chat) => chat.goOn() },
  new: { description: "start a new chat", needsRest: true, run: (chat) => chat.startAnew() },
  quit: { description: "leave; the chat is kept", run: (chat) => chat.leave().then(() => []) },
};
