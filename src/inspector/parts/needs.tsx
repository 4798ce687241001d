import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RunSummary, Wait } from "../../engine/browser.js";
import { inert } from "../../text.js";
import { post, runPath } from "../api.js";
import { useFetched, useSending } from "../hooks.js";
import { Fields, type Parent, Trouble } from "./basics.js";
import { Dialog, Field } from "./dialog.js";

/** Every decision made here is recorded under this name. */
export function control(id: string, verb: string, body: object = {}): Promise<RunSummary> {
  return post(runPath(id, verb), { ...body, by: "inspector" });
}

const DECISIONS = ["approval", "unknown", "fallback", "client", "question"];

const BUTTONS: Record<string, string> = { client: "Give its result…", question: "Answer…" };

function titleOf({ kind, tool }: Wait): string {
  const titles: Record<string, string> = {
    approval: `This ${tool} call needs approval`,
    unknown: `A crash hid what became of this ${tool} call. Run it again?`,
    question: "A question for you",
    fallback: "Start afresh, without the skill?",
    client: `The caller is to run this ${tool} call`,
    delivery: "The result is not delivered yet",
    budget: "The budget is spent",
    provider: "The provider does not answer",
    crashes: "This run keeps taking its process down",
    interrupted: "No process drives this run",
    queued: "This run is queued",
  };
  return titles[kind] ?? `Waiting for ${kind}`;
}

function Need({ id, wait, children }: { id: string; wait: Wait } & Parent): VNode {
  const { busy, error, send } = useSending();
  const [asking, setAsking] = useState<"deny" | "client" | "budget" | "question">();
  const isDecision = DECISIONS.includes(wait.kind);
  // Naming the call keeps a late click from landing on one that nobody has seen.
  const call = wait.callId ?? wait.kind;
  const close = (): void => setAsking(undefined);
  const act = ({ detail: clicks }: MouseEvent): void => {
    if (wait.kind === "budget" || wait.kind === "client" || wait.kind === "question") setAsking(wait.kind);
    // The second half of a double click could meet the next call's button.
    else if (clicks <= 1) send(() => (isDecision ? control(id, "approve", { call }) : control(id, "resume")));
  };
  const budget = wait.message?.includes("--max-cost") ? "maxCost" : "tokenBudget";
  return (
    <section class="need">
      <div>
        <header>
          <h3>{inert(titleOf(wait))}</h3>
          {children}
        </header>
        {wait.message && <p>{inert(wait.message)}</p>}
        {Boolean(wait.until) && <p>The next try is due at {new Date(wait.until ?? 0).toLocaleString()}.</p>}
        {wait.input && wait.kind !== "question" && <Fields of={wait.input} whole />}
        <Trouble error={error} />
      </div>
      <div class="buttons">
        {wait.choices?.map((text) => (
          <button key={text} type="button" onClick={() => send(() => control(id, "answer", { call, text }))}>
            {inert(text)}
          </button>
        ))}
        {isDecision && (
          <button type="button" onClick={() => setAsking("deny")}>
            Deny…
          </button>
        )}
        <button type="button" class="primary" aria-busy={busy} onClick={act}>
          {BUTTONS[wait.kind] ?? (isDecision ? "Approve" : "Resume")}
        </button>
      </div>
      {asking === "question" && (
        <Dialog
          title="Your answer"
          confirm="Send"
          close={close}
          submit={(fields) => control(id, "answer", { call, ...fields })}
        >
          <Field name="text" label="Answer" hint={inert(wait.message ?? "")} long required />
        </Dialog>
      )}
      {asking === "client" && (
        <Dialog
          title="The call's result"
          confirm="Send"
          close={close}
          submit={(fields) => control(id, "approve", { call, ...fields })}
        >
          <Field name="result" label="Result" hint="The model sees it as the tool's output." long required />
        </Dialog>
      )}
      {asking === "deny" && (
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
      {asking === "budget" && (
        <Dialog
          title="Raise the budget"
          confirm="Resume"
          close={close}
          submit={({ amount }) => control(wait.budgetOf ?? id, "resume", { [budget]: Number(amount) })}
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

const CHILD_POLL_MS = 1000;

/** Whatever holds a sub-agent up holds its parent up too, so it is shown in the parent's place. */
function ChildNeeds({ id, label = id }: { id: string; label?: string }): VNode {
  const { value: child } = useFetched<RunSummary>(runPath(id, "summary"), { everyMs: CHILD_POLL_MS });
  const link = <a href={`#${runPath(id)}`}>Sub-agent {inert(label)}</a>;
  if (child && waitsOf(child).length > 0) return <Needs run={child}>{link}</Needs>;
  return (
    <section class="need">
      <div>
        <header>
          <h3>Waiting for a result</h3>
          {link}
        </header>
      </div>
    </section>
  );
}

function waitsOf({ status, waitingFor }: RunSummary): Wait[] {
  const isIdle = status === "interrupted" || status === "queued";
  return isIdle ? [{ kind: status, message: "Resume it to go on from its last event." }] : waitingFor;
}

/** What a run needs from a person before it can go on. The children go in each card's heading. */
export function Needs({ run, children }: { run: RunSummary } & Parent): VNode {
  return (
    <>
      {waitsOf(run).map((wait) =>
        wait.runId === undefined ? (
          <Need key={wait.callId ?? wait.kind} id={run.id} wait={wait}>
            {children}
          </Need>
        ) : (
          <ChildNeeds key={wait.runId} id={wait.runId} label={wait.message} />
        ),
      )}
    </>
  );
}
