/** What follows from the records. Each function decides, and returns the events that say so. */

import type { LearningData, LearningEvent } from "./events.js";
import { keyOf, type Ledger, refOf, type Tally } from "./ledger.js";
import type { EvolutionType } from "./shapes.js";

const CHECK_EVERY_RUNS = 5;
/** Selections of a skill, or calls of a tool, before a rate means anything. */
const ENOUGH = 5;
const TO_TRUST = 2;
const TO_ROLL_BACK = 2;

function judged({ succeeded, fellBack }: Tally): number {
  return succeeded + fellBack;
}

export function fallsBackTooOften(tally: Tally | undefined): boolean {
  return tally !== undefined && judged(tally) >= ENOUGH && tally.fellBack > judged(tally) / 2;
}

/** Ends the probation of those of the versions that have shown enough. */
export function verdicts(ledger: Ledger, keys: string[], by: string): LearningEvent[] {
  return keys.flatMap((key): LearningEvent[] => {
    const version = ledger.versions[key];
    if (version?.status !== "provisional") return [];
    const { successes, failures } = version;
    const mark = (status: "trusted" | "rolledBack", reason: string): LearningEvent[] => [
      { type: "version.marked", data: { ...refOf(version), status, by, reason } },
    ];
    if (successes >= TO_TRUST) return mark("trusted", `${successes} successes in phase 1`);
    return successes === 0 && failures >= TO_ROLL_BACK
      ? mark("rolledBack", `${failures} failures and no success`)
      : [];
  });
}

function diagnose(tally: Tally): [EvolutionType, string] | undefined {
  const { applied, completed, fellBack } = tally;
  const runs = judged(tally);
  if (runs < ENOUGH) return undefined;
  if (fellBack / runs > 0.4) return ["fix", `The skill failed in ${fellBack} of ${runs} runs.`];
  if (applied / runs > 0.4 && completed / applied < 0.35)
    return ["fix", `The skill was followed in ${applied} runs, and completed the task in only ${completed}.`];
  if (completed / runs < 0.55)
    return [
      "derived",
      `The skill completed only ${completed} of the ${runs} tasks that it was selected for.`,
    ];
  return undefined;
}

/** Nothing, unless the store has passed another fifth run. */
export function periodicChecks(ledger: Ledger): LearningEvent[] {
  const round = (runs: number): number => Math.floor(runs / CHECK_EVERY_RUNS);
  if (round(ledger.runs) <= round(ledger.checkedAt)) return [];

  const requests = new Map<string, LearningData<"checks.ran">["requests"][number]>();
  const ask = (tally: Tally, type: EvolutionType, direction: string, guards: string[]): void => {
    if (ledger.guards[guards[0] as string]) return;
    const earlier = requests.get(keyOf(tally));
    requests.set(keyOf(tally), {
      assignment: {
        type,
        targets: [refOf(tally)],
        direction: earlier ? `${earlier.assignment.direction} ${direction}` : direction,
        source: tally.evidence,
        periodic: true,
      },
      guards: [...(earlier?.guards ?? []), ...guards],
    });
  };

  for (const tally of Object.values(ledger.tallies)) {
    const finding = diagnose(tally);
    // It takes five more runs of the same text to make new evidence.
    const counts = Array.from(
      { length: ENOUGH },
      (_, more) => `${keyOf(tally)} runs ${judged(tally) + more}`,
    );
    if (finding) ask(tally, ...finding, counts);
  }

  const flagged: Ledger["flagged"] = [];
  for (const { name, results, skills } of ledger.tools) {
    const [calls, successes] = [results.length, results.replaceAll("0", "").length];
    if (calls < ENOUGH || successes >= calls / 2) continue;
    flagged.push({ name, calls, successes });
    const direction = `The tool ${name} succeeded in only ${successes} of its last ${calls} calls. Make the skill use it correctly, or do without it.`;
    const users = skills.flatMap((key) => ledger.tallies[key] ?? []);
    for (const tally of users) {
      ask(tally, "fix", direction, [`${keyOf(tally)} tool ${name}`]);
    }
  }
  return [{ type: "checks.ran", data: { flagged, requests: [...requests.values()] } }];
}
