import type { Settings } from "../events/settings.js";
import type { Problem, Tokens } from "../events/shapes.js";
import type { RunState } from "./fold.js";
import { addTokens, NO_TOKENS, type TokenCount, type UsageRow } from "./views/usage.js";

export interface Usage extends TokenCount {
  byModel: Record<string, TokenCount>;
  byStage: Record<string, TokenCount>;
}

export function usageOf(rows: readonly UsageRow[]): Usage {
  const by = (key: "model" | "stage"): Record<string, TokenCount> => {
    const sums = new Map<string, TokenCount>();
    for (const row of rows) sums.set(row[key], addTokens(sums.get(row[key]) ?? NO_TOKENS, row));
    return Object.fromEntries(sums);
  };
  return { ...rows.reduce(addTokens, NO_TOKENS), byModel: by("model"), byStage: by("stage") };
}

/** Null where a model that was used has no price. */
export function costOf(rows: readonly (Tokens & { model: string })[], { prices }: Settings): number | null {
  if (!prices) return null;
  let total = 0;
  for (const { model, inputTokens, outputTokens, cachedTokens = 0 } of rows) {
    const price = prices[model];
    if (!price) return null;
    const cached = cachedTokens * (price.cachedInput ?? price.input);
    total += (inputTokens - cachedTokens) * price.input + cached + outputTokens * price.output;
  }
  return total / 1_000_000;
}

/** The budget that the run has used up, if any. */
export function spentBudget({ run: { settings, outcome }, usage }: RunState): Problem | undefined {
  const { tokenBudget, maxCost } = settings;
  if (outcome || (tokenBudget === undefined && maxCost === undefined)) return undefined;
  const guessed = Object.entries(usage.guessed).map(([model, tokens]) => ({ model, ...tokens }));
  const rows = [...usage.rows, ...guessed];

  const tokens = rows.reduce((sum, row) => sum + row.inputTokens + row.outputTokens, 0);
  if (tokenBudget !== undefined && tokens >= tokenBudget) {
    const message = `The run has used ${tokens} tokens of its ${tokenBudget}. Resume it with a higher --token-budget.`;
    return { code: "token_budget", message };
  }
  const cost = costOf(rows, settings) ?? 0;
  if (maxCost !== undefined && cost >= maxCost) {
    const message = `The run has cost ${cost.toFixed(4)} of its ${maxCost}. Resume it with a higher --max-cost.`;
    return { code: "max_cost", message };
  }
  return undefined;
}
