import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { inert } from "../../inert.js";
import type { RunSummary } from "../../state/result.js";
import type { Wait } from "../../state/waiting.js";
import { post, runPath } from "../api.js";
import { useSending } from "../hooks.js";
import { Fields, type Parent, Trouble } from "./basics.js";
import { Dialog, Field } from "./dialog.js";

/** Every decision made here is recorded under this name. */
export function control(id: string, verb: string, body: object = {}): Promise<RunSummary> {
  return post(runPath(id, verb), { ...body, by: "inspector" });
}

const DECISIONS = ["approval", "unknown", "fallback"];

function titleOf({ kind, tool }: Wait): string {
  const titles: Record<string, string> = {
    approval: `Run ${tool}?`,
    unknown: `A crash hid what became of this ${tool} call. Run it again?`,
    fallback: "Start afresh, without the skill?",
    budget: "The budget is spent",
    provider: "The provider does not answer",
    interrupted: "No process drives this run",
    queued: "This run is queued",
  };
  return titles[kind] ?? `Waiting for ${kind}`;
}

function Need({ id, wait, children }: { id: string; wait: Wait } & Parent): VNode {
  const { busy, error, send } = useSending();
  const [asking, setAsking] = useState(false);
  const isDecision = DECISIONS.includes(wait.kind);
  // Naming the call keeps a late click from landing on one that nobody has seen.
  const call = wait.callId ?? wait.kind;
  const close = (): void => setAsking(false);
  const act = (): void => send(() => (isDecision ? control(id, "approve", { call }) : control(id, "resume")));
  const budget = wait.message?.includes("--max-cost") ? "maxCost" : "tokenBudget";
  return (
    <section class="need">
      <div>
        <header>
          <h3>{inert(titleOf(wait))}</h3>
          {children}
        </header>
        {wait.message && <p>{inert(wait.message)}</p>}
        {wait.until && <p>It asked to be tried again after {new Date(wait.until).toLocaleString()}.</p>}
        {wait.input && <Fields of={wait.input} whole />}
        <Trouble error={error} />
      </div>
      <div class="buttons">
        {isDecision && (
          <button type="button" onClick={() => setAsking(true)}>
            Deny…
          </button>
        )}
        <button
          type="button"
          class="primary"
          aria-busy={busy}
          onClick={wait.kind === "budget" ? () => setAsking(true) : act}
        >
          {isDecision ? "Approve" : "Resume"}
        </button>
      </div>
      {asking && isDecision && (
        <Dialog
          title="Deny this"
          confirm="Deny"
          danger
          close={close}
          submit={(fields) => control(id, "deny", { call, ...fields })}
        >
          <Field name="reason" label="Reason" hint="The model sees it, and goes on from there." long />
        </Dialog>
      )}
      {asking && !isDecision && (
        <Dialog
          title="Raise the budget"
          confirm="Resume"
          close={close}
          submit={({ amount }) => control(id, "resume", { [budget]: Number(amount) })}
        >
          <Field
            name="amount"
            label={budget === "maxCost" ? "Highest cost" : "Tokens"}
            hint="For the whole run, including what is spent."
            numeric
            required
          />
        </Dialog>
      )}
    </section>
  );
}

/** What a run needs from a person before it can go on. The children go in each card's heading. */
export function Needs({ run, children }: { run: RunSummary } & Parent): VNode {
  const isIdle = run.status === "interrupted" || run.status === "queued";
  const waits = isIdle
    ? [{ kind: run.status, message: "Resume it to go on from its last event." }]
    : run.waitingFor;
  return (
    <>
      {waits.map((wait: Wait) => (
        <Need key={wait.callId ?? wait.kind} id={run.id} wait={wait}>
          {children}
        </Need>
      ))}
    </>
  );
}
