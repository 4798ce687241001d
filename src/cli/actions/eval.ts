import { dirname } from "node:path";
import { RefoldError } from "../../base/errors.js";
import { parseOptions } from "../../base/options.js";
import { packageFile } from "../../base/package.js";
import {
  armsFor,
  type EvaluationPlan,
  reportOf,
  settingsFor,
  startOptions,
  whyTooFew,
} from "../../engine/index.js";
import { describeFaults, loadSkills } from "../../skills/load.js";
import { existingFolder } from "../../workspace/paths.js";
import { withEngine } from "../connect.js";
import { attendEvaluation } from "../evaluation/attend.js";
import { describeReport } from "../evaluation/report.js";
import { readTasksFile } from "../evaluation/tasks-file.js";
import { EXIT, EXIT_OF_STATUS } from "../exit.js";
import { type GlobalFlags, ownFlags } from "../flags.js";
import { defaultSkillFolders, workspaceOf } from "../folders.js";
import { note, print, printJson } from "../terminal.js";

type EvalFlags = GlobalFlags &
  EvaluationPlan["options"] & { arms?: string[]; repeat?: number; example?: boolean };

export function evaluate(flags: EvalFlags, typed: string | undefined): Promise<number> {
  const {
    arms: named,
    repeat = 1,
    skills: given,
    example,
    yes,
    tokenBudget,
    maxCost,
    ...options
  } = ownFlags(flags);
  if ((typed === undefined) === !example)
    throw new RefoldError(
      "invalid_input",
      "Name a JSON or YAML file of tasks, or else give --example for those that come with refold.",
    );
  const { file, tasks, skills: listed } = readTasksFile(typed ?? packageFile("examples/eval/tasks.yaml"));
  return withEngine(flags, { drives: true }, async (connection) => {
    const { runtime, config } = connection;
    const homes = (): string[] => [
      workspaceOf({}, config),
      dirname(file),
      ...tasks.map((task) => task.workspace ?? ""),
    ];
    const roots = given ?? listed ?? config.skills ?? homes().flatMap(defaultSkillFolders);
    const skills = [...new Set(roots.map((root) => existingFolder(root, "skills folder")))];
    const loaded = loadSkills(skills);
    for (const fault of describeFaults(loaded)) note(`Warning: ${fault}`, "yellow");
    const arms = armsFor(tasks, loaded.skills.length > 0, named);
    // It throws for options that no attempt could run with.
    const checked = parseOptions(startOptions, options);
    const { model, harness } = settingsFor(runtime, { ...checked, skills, workspace: tasks[0]?.workspace });
    // The model is part of the plan, so that no evaluation goes on with another. Flags may come in any order.
    const fixed = Object.entries({ ...options, ...(model !== harness && { model }) }).sort();
    const plan = { tasks, arms, repeat, skills, file, options: Object.fromEntries(fixed) };
    const tooFew = whyTooFew(plan);
    if (tooFew) note(`Warning: this will give figures, but no verdict. ${tooFew}`, "yellow");

    const { result, rows } = await attendEvaluation(connection, plan, { yes, tokenBudget, maxCost });
    const report = reportOf(plan, rows);
    if (flags.json) await printJson({ id: result.id, status: result.status, ...report });
    else if (rows.length > 0) await print(describeReport(report));
    if (result.status !== "success") return EXIT_OF_STATUS[result.status];
    if (!flags.json)
      note(
        `To see this again, with each attempt and what was learnt: ${connection.command("show", result.id, "--json")}`,
        "dim",
      );
    return rows.some(({ counts, isTraining }) => counts && !isTraining) ? EXIT.success : EXIT.failed;
  });
}
