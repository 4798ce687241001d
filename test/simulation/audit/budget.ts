import type { RunEvent } from "../../../src/agent/events.js";
import { expect } from "../world.js";
import { find, logOf } from "./log.js";

const tokensOf = (counts) => counts.reduce((sum, count) => sum + count.inputTokens + count.outputTokens, 0);
const untilOutcome = (log: RunEvent[]) => log.slice(0, log.indexOf(find(log, "run.finalized")));
const usages = (events: RunEvent[]) => events.flatMap(({ data }) => data.usage ?? []);

/** A run's token budget covers its children, whose tokens it counts once. */
export function auditBudget(own: RunEvent[], logs: RunEvent[][]) {
  const ends = own.filter(({ type, data }) => type === "child.finished" && data.spent);
  const children = ends.map(({ data }) => untilOutcome(logOf(logs, data.run)));
  const counted = tokensOf(ends.flatMap(({ data }) => Object.values(data.spent.reported)));
  const used = tokensOf(usages(children.flat()));
  expect(
    counted === used,
    "budget holds",
    `Children used ${used} tokens, and their parent counts ${counted}.`,
  );

  const budgets = own.filter(({ data }) => (data.settings ?? data.changes)?.tokenBudget);
  if (budgets[0]?.type !== "run.started") return;
  const family = [untilOutcome(own), ...children];
  for (const log of family) {
    for (const turn of log.filter((event, index) => beginsTurn(event, log[index - 1]))) {
      const { data } = budgets.findLast(({ at }) => at <= turn.at);
      const { tokenBudget } = data.settings ?? data.changes;
      // Each of the others may have had one turn that this run could not yet see.
      const seen = family.flatMap((other) =>
        other === log
          ? usages(log.slice(0, log.indexOf(turn)))
          : usages(other.filter(({ at }) => at < turn.at)).slice(0, -1),
      );
      const detail = `${turn.stream} began a turn at ${turn.seq}, with ${tokensOf(seen)} of ${tokenBudget} tokens used.`;
      expect(tokensOf(seen) < tokenBudget, "budget holds", detail);
    }
  }
}

function beginsTurn({ type }: RunEvent, before: RunEvent) {
  return type === "attempt.requested" || (type === "model.requested" && before.state.step !== "thinking");
}
