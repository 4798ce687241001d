import { existsSync } from "node:fs";
import type { Command } from "commander";
import { amount, lazily, repeated, seconds, wholeNumber } from "../flags.js";

const look = (): Promise<typeof import("../actions/skills.js")> => import("../actions/skills.js");
const curate = (): Promise<typeof import("../actions/skills-curate.js")> =>
  import("../actions/skills-curate.js");

/** `--skills` takes a list, and so also takes a name that follows it. Commander must not miss that name first. */
function recoverArguments(command: Command): void {
  const [first] = command.registeredArguments;
  if (!first || command.args.length > 0) return;
  const folders: string[] = command.opts().skills ?? [];
  const stray = folders.findIndex((word, index) => index > 0 && !existsSync(word));
  const words = folders.splice(stray > 0 ? stray : Math.max(1, folders.length - 1));
  if (words.length === 0) command.error(`missing required argument '${first.name()}'`);
  command.processedArgs = first.variadic ? [words] : words;
}

export function addSkillCommands(program: Command): void {
  program.commandsGroup("Skills:");
  program
    .command("eval [file]")
    .description("measure whether skills and learning help, on the tasks in a JSON or YAML file")
    .option("--example", "use the example tasks that come with refold, in place of a file")
    .option(
      "--arms <names>",
      "any of off, cold and warm, with commas between (default: all that apply)",
      (text: string, earlier: string[] = []) => [...earlier, ...text.split(",").map((name) => name.trim())],
    )
    .option("--repeat <count>", "attempts at each task in each arm (default: 1)", wholeNumber)
    .option("--skills <folders...>", "folders of skills (default: the file's, or else as for run)")
    .option("--model <name>", "the model (REFOLD_MODEL)")
    .option("--base-url <url>", "an OpenAI-compatible server (OPENAI_BASE_URL)")
    .option("--thinking <level>", "none, minimal, low, medium, high, xhigh or max")
    .option("--selector-model <name>", "the model that picks skills")
    .option("--analysis-model <name>", "the model for analysis and evolution")
    .option("-y, --yes", "approve every tool call")
    .option("--sandbox", "run the attempts' commands under bubblewrap, or refuse")
    .option("--max-iterations <steps>", "steps in one phase of an attempt (default: 20)", wholeNumber)
    .option("--timeout <time>", "fail an attempt after this much time, such as 90 or 10m", seconds)
    .option("--token-budget <tokens>", "wait once the whole evaluation has used this many", wholeNumber)
    .option("--max-cost <amount>", "wait once the whole evaluation has cost this much", amount)
    .action(lazily(async () => (await import("../actions/eval.js")).evaluate));
  const skills = program.command("skills").description("list, check, try, promote and roll back skills");
  const command = (usage: string, description: string): Command => {
    const made = skills
      .command(usage.replace(/<(.*)>/, "[$1]"))
      .usage(usage.replace(/^\w+/, "[options]"))
      .description(description)
      .option("--skills <folders...>", "folders of skills (default: .agents/skills and .claude/skills)")
      .option("--workspace <folder>", "where those defaults are (default: the current folder)");
    if (!usage.startsWith("lint"))
      made.option("--label <name=value>", "see the skills as a run with these labels does", repeated);
    return usage.includes("<") ? made.hook("preAction", recoverArguments) : made;
  };

  command("list", "list skills, with their status and records").action(
    lazily(async () => (await look()).list),
  );
  command("search <query...>", "rank skills as selection does")
    .option("--limit <count>", "at most this many (default: 10)", wholeNumber)
    .action(lazily(async () => (await look()).search));
  command("show <name> [version]", "print a skill").action(lazily(async () => (await look()).show));
  command("lint [paths...]", "check skills against the specification, and for risky content").action(
    lazily(async () => (await look()).lint),
  );
  command("history <name>", "show a skill's versions, with their parents and diffs").action(
    lazily(async () => (await look()).history),
  );
  command(
    "trial <name> [version]",
    "run a version's source task again, with it and without; promote it if no worse",
  )
    .option("--setup <command>", "rebuild what snapshots leave out, in each scratch folder")
    .option("--verify <command>", "the default is the source run's")
    .option("--model <name>", "the default is the source run's")
    .option("-y, --yes", "approve every tool call")
    .action(lazily(async () => (await import("../actions/skills-trial.js")).trial));
  command("promote <name> [version]", "make a version selectable; one that is already becomes trusted")
    .option("--all", "for all runs, and not only those with the project and labels that it was learnt in")
    .option("--by <name>", "who decides, for the log")
    .action(lazily(async () => (await curate()).promoteSkill));
  command("rollback <name> [version]", "withdraw a version; the default is the current one")
    .option("--by <name>", "who decides, for the log")
    .action(lazily(async () => (await curate()).rollBackSkill));
  command("export <name> [version]", "write a version as a SKILL.md")
    .option("--to <folder>", "a folder of skills (default: over the skill's own file)")
    .option("--force", "write over what is there")
    .action(lazily(async () => (await curate()).exportSkill));
}
