import { resolveId } from "../engine/catalogue.js";
import { type Engine, engineOf } from "../engine/engine.js";
import type { EngineOptions } from "../engine/options.js";
import { projectRoot } from "../engine/project.js";
import { createRuntime, type Runtime } from "../engine/runtime.js";
import { codeOf, messageOf, RefoldError } from "../errors.js";
import { withoutPasswords } from "../store/postgres/url.js";
import { shellQuote } from "../text.js";
import { type Config, loadConfig, loadTools } from "./config.js";
import type { GlobalFlags } from "./flags.js";
import { programName } from "./terminal.js";

/** An open engine, as one command has it. */
export interface Connection {
  engine: Engine;
  runtime: Runtime;
  config: Config;
  /** Where the store was said to be. Undefined: it is this project's own. */
  store: string | undefined;
  flags: GlobalFlags;
  /** The whole id, from one that may be a prefix or `last`. */
  idOf(typed: string): Promise<string>;
  /** A refold command that reaches the same store and config, ready to paste. */
  command(...words: string[]): string;
}

export interface Needs {
  /** The command may drive a run, so the user's tools are loaded. */
  drives?: boolean;
  options?: EngineOptions;
  /** Where the command has loaded it already. A config that is code must run only once. */
  config?: Config;
}

export function globalArguments({ store, config }: GlobalFlags): string[] {
  return [
    ...(store === undefined ? [] : ["--store", store]),
    ...(config === undefined ? [] : ["--config", config]),
  ];
}

/** A run that seems lost is most often in another store: after a `cd`, or a typo. */
export function whichStore(store: string | undefined): string {
  return store === undefined
    ? `This is the store of ${projectRoot(process.cwd())}, and each project has its own.`
    : `The store is ${withoutPasswords(store)}.`;
}

/** Flags beat the environment, which beats the file. The store is not touched until `use` needs it. */
export async function withEngine<T>(
  flags: GlobalFlags,
  needs: Needs,
  use: (connection: Connection) => Promise<T>,
): Promise<T> {
  const config = needs.config ?? (await loadConfig(flags.config));
  const { file, toolsModule, ...fromFile } = config;
  const { REFOLD_STORE, REFOLD_MODEL, OPENAI_BASE_URL } = process.env;
  const options: EngineOptions = {
    ...fromFile,
    store: flags.store ?? (REFOLD_STORE || fromFile.store),
    model: REFOLD_MODEL || fromFile.model,
    baseUrl: OPENAI_BASE_URL ? undefined : fromFile.baseUrl,
    tools: needs.drives && toolsModule ? await loadTools(toolsModule) : fromFile.tools,
    ...Object.fromEntries(Object.entries(needs.options ?? {}).filter(([, value]) => value !== undefined)),
  };
  // The file's model object stays known under another default, since runs may name it.
  const model = typeof fromFile.model === "object" ? fromFile.model : options.model;
  const guarded = [file, toolsModule].filter((path) => path !== undefined);
  const runtime = await createRuntime({ ...options, model }, { guarded });
  if (typeof options.model === "string" && model !== options.model) runtime.defaults.model = options.model;
  const engine = engineOf(runtime);
  const stately = flags.inspect ? await (await import("./stately.js")).openStately() : undefined;
  runtime.inspect = stately?.inspect ?? runtime.inspect;
  try {
    return await use({
      engine,
      runtime,
      config,
      store: options.store,
      flags,
      idOf: (typed) =>
        resolveId(runtime.store, typed).catch((error) => {
          if (codeOf(error) !== "run_not_found") throw error;
          throw new RefoldError("run_not_found", `${messageOf(error)} ${whichStore(options.store)}`);
        }),
      command: (...words) =>
        [programName(), ...[...words, ...globalArguments(flags)].map(withoutPasswords).map(shellQuote)].join(
          " ",
        ),
    });
  } finally {
    await engine.close();
    await stately?.close();
  }
}
