import type { Tokens } from "../../events/shapes.js";
import type { RunState } from "../fold.js";
import { type Projection, projection } from "../projection.js";

export interface TokenCount extends Required<Tokens> {
  /** Replies that came with no usage. Their tokens are unknown, and missing from the counts. */
  unreportedReplies: number;
}

export interface UsageRow extends TokenCount {
  model: string;
  /** A phase's name, or `select`, `summary`, `analysis` or `evolution`. */
  stage: string;
  /** Spent after the outcome, so it counts against no budget. */
  afterOutcome: boolean;
}

export interface UsageView {
  rows: UsageRow[];
  /** A guess at what unreported replies used, so that a budget still binds. */
  guessed: Record<string, { inputTokens: number; outputTokens: number }>;
}

export const NO_TOKENS: TokenCount = {
  inputTokens: 0,
  outputTokens: 0,
  cachedTokens: 0,
  reasoningTokens: 0,
  unreportedReplies: 0,
};

export function addTokens(sum: TokenCount, more: Tokens & Partial<TokenCount>): TokenCount {
  return {
    inputTokens: sum.inputTokens + more.inputTokens,
    outputTokens: sum.outputTokens + more.outputTokens,
    cachedTokens: sum.cachedTokens + (more.cachedTokens ?? 0),
    reasoningTokens: sum.reasoningTokens + (more.reasoningTokens ?? 0),
    unreportedReplies: sum.unreportedReplies + (more.unreportedReplies ?? 0),
  };
}

export function estimateTokens(chars: number): number {
  return Math.ceil(chars / 4);
}

function spend(
  view: UsageView,
  before: RunState,
  stage: string,
  data: { model: string; usage?: Tokens },
): void {
  const { rows } = before.usage;
  const afterOutcome = before.run.outcome !== null;
  const index = rows.findIndex(
    (row) => row.model === data.model && row.stage === stage && row.afterOutcome === afterOutcome,
  );
  const sum = addTokens(rows[index] ?? NO_TOKENS, data.usage ?? { ...NO_TOKENS, unreportedReplies: 1 });
  view.rows[index < 0 ? rows.length : index] = { model: data.model, stage, afterOutcome, ...sum };
}

function stageOf({ phase }: RunState): string {
  return phase.name === "analyzing" ? "analysis" : (phase.name ?? "");
}

export const usage: Projection<UsageView> = projection<UsageView>(
  { rows: [], guessed: {} },
  {
    "model.replied": (view, { data }, before) => {
      spend(view, before, stageOf(before), data);
      if (data.usage || before.run.outcome) return;
      const { head, chain } = before.transcript;
      const sum = before.usage.guessed[data.model];
      view.guessed[data.model] = {
        inputTokens: (sum?.inputTokens ?? 0) + estimateTokens(head.chars + chain.chars),
        outputTokens:
          (sum?.outputTokens ?? 0) + estimateTokens(data.text.length + JSON.stringify(data.calls).length),
      };
    },
    "model.failed": (view, { data }, before) => {
      if (data.usage) spend(view, before, stageOf(before), data);
    },
    "tool.finished": (view, { data: { usage } }, before) => {
      if (usage) spend(view, before, stageOf(before), { model: before.phase.attempt?.model ?? "", usage });
    },
    "model.consulted": (view, { data }, before) => {
      if (data.usage || data.error === undefined) spend(view, before, data.purpose, data);
    },
  },
);
