import type { Command } from "commander";
import { lazily, wholeNumber } from "../flags.js";

const look = (): Promise<typeof import("../actions/skills.js")> => import("../actions/skills.js");
const curate = (): Promise<typeof import("../actions/skills-curate.js")> =>
  import("../actions/skills-curate.js");

export function addSkillCommands(program: Command): void {
  program.commandsGroup("Skills:");
  const skills = program.command("skills").description("list, check, try, promote and roll back skills");
  const command = (usage: string, description: string): Command =>
    skills
      .command(usage)
      .description(description)
      .option("--skills <folders...>", "folders of skills (default: .agents/skills and .claude/skills)")
      .option("--workspace <folder>", "where those defaults are (default: the current folder)");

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
  command("promote <name> [version]", "make a version selectable; one that is already becomes trusted")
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
