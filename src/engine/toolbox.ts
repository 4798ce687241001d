import { join } from "node:path";
import { RefoldError } from "../errors.js";
import { builtinToolName } from "../events/settings.js";
import { decode } from "../events/stored.js";
import type { RunState } from "../state/fold.js";
import { readContent } from "../store/content.js";
import { findEvent } from "../store/events.js";
import { customTool } from "../tools/define.js";
import { listFilesTool, searchFilesTool } from "../tools/find-files.js";
import { FINISH, finishTool, schemaFromJson } from "../tools/finish.js";
import { READ_OUTPUT, readOutputTool } from "../tools/long-output.js";
import { readFileTool } from "../tools/read-file.js";
import type { Scope } from "../tools/scope.js";
import type { Shell } from "../tools/shell/command.js";
import { shellTool } from "../tools/shell/tool.js";
import type { Tool } from "../tools/tool.js";
import { editFileTool, writeFileTool } from "../tools/write-files.js";
import { realPath } from "../workspace/paths.js";
import type { Journal } from "./journal.js";
import { FINISH_DESCRIPTION } from "./prompts/step.js";
import type { Runtime } from "./runtime.js";
import { SKILL_TOOLS } from "./skill-use.js";

/** A tool is made for a run. `journal` is there whenever the tool may actually be run. */
export interface ToolSite {
  runtime: Runtime;
  state(): RunState;
  journal?: Journal;
}

const BUILT_IN: Record<string, (site: ToolSite) => Tool> = {
  ...SKILL_TOOLS,
  read_file: (site) => readFileTool(scopeOf(site)),
  write_file: (site) => writeFileTool(scopeOf(site)),
  edit_file: (site) => editFileTool(scopeOf(site)),
  list_files: (site) => listFilesTool(scopeOf(site)),
  search_files: (site) => searchFilesTool(scopeOf(site)),
  shell: ({ runtime, state }) => shellTool(shellOf(runtime, state()), () => state().run.settings.allow),
  [READ_OUTPUT]: (site) => readOutputTool((call) => outputOf(site, call)),
  [FINISH]: ({ runtime, state }) => {
    const { id, settings } = state().run;
    const json = settings.outputSchema ?? {};
    return finishTool(
      FINISH,
      FINISH_DESCRIPTION,
      json,
      runtime.outputSchemas.get(id) ?? schemaFromJson(json),
    );
  },
};

/** Some are kept free for tools that only certain runs are offered. */
export const RESERVED_TOOL_NAMES = [
  ...Object.keys(BUILT_IN),
  "retrieve_skill",
  "report_analysis",
  "find_tools",
  "spawn_agent",
];

/** The tools for work on the task. The library grants nothing unasked: no workspace, no file or shell tools. */
export function taskToolNames({ run: { settings } }: RunState): string[] {
  const builtin = settings.workspace === undefined ? [] : (settings.builtinTools ?? builtinToolName.options);
  const working = [...new Set(builtin), ...settings.tools];
  return [
    ...working,
    ...(working.length > 0 ? [READ_OUTPUT] : []),
    ...(settings.outputSchema ? [FINISH] : []),
  ];
}

export function findTool(runtime: Runtime, state: RunState, name: string): Tool {
  return makeTool({ runtime, state: () => state }, name);
}

function makeTool(site: ToolSite, name: string): Tool {
  if (Object.hasOwn(BUILT_IN, name)) return (BUILT_IN[name] as (site: ToolSite) => Tool)(site);
  const { id: runId, context, settings } = site.state().run;
  const definition = site.runtime.tools.get(name);
  if (!definition)
    throw new RefoldError(
      "tool_missing",
      `Run ${runId} needs the tool ${name}. Resume it with the same tools.`,
    );
  return customTool(definition, { runId, context, workspace: settings.workspace });
}

/** The tools of one driven run, each made when it is first needed. */
export class Toolbox {
  readonly #made = new Map<string, Tool>();
  readonly #site: ToolSite;

  constructor(runtime: Runtime, journal: Journal) {
    this.#site = { runtime, journal, state: () => journal.state };
  }

  get(name: string): Tool {
    const tool = this.#made.get(name) ?? makeTool(this.#site, name);
    this.#made.set(name, tool);
    return tool;
  }
}

export function storeFolder({ store }: Runtime): string {
  return realPath(store.backend.folder);
}

export function shellOf(runtime: Runtime, { run }: RunState): Shell {
  return {
    cwd: run.settings.workspace ?? "",
    env: () => runtime.secrets.scrub(process.env),
    spools: join(storeFolder(runtime), "spool", run.uid),
  };
}

function scopeOf({ runtime, state }: ToolSite): Scope {
  const root = state().run.settings.workspace;
  if (root === undefined) throw new Error("File tools need a workspace.");
  const readable = (): string[] => {
    const { skills, phase } = state();
    return phase.name === "phase2"
      ? []
      : [...skills.selected, ...skills.retrieved].flatMap((skill) => skill.folder ?? []);
  };
  return { root, hidden: [storeFolder(runtime)], guarded: runtime.guarded, readable };
}

async function outputOf({ runtime: { store }, state }: ToolSite, call: string): Promise<string | undefined> {
  const stored = await findEvent(store, state().run.id, "tool.finished", `{"call":${JSON.stringify(call)},`);
  const event = stored && decode(stored);
  if (event?.type !== "tool.finished") return undefined;
  return event.data.full ? (await readContent(store, event.data.full))?.toString() : event.data.output;
}
