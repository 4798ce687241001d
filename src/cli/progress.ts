import type { RunEvent } from "../events/index.js";
import { answerOf } from "../state/answer.js";
import { describeCall, describeEvent } from "../state/describe.js";
import { duration, oneLine } from "../text.js";
import { inert, note, paint } from "./terminal.js";

/** Events that are worth a line of their own while a run goes on, and the words to lead it. */
const NEWS: Partial<Record<RunEvent["type"], string>> = {
  "model.failed": "Model failed:",
  "model.switched": "Switched to",
  "context.compacted": "Compacted:",
  "run.steered": "Message from",
  "verification.finished": "Verification",
  "workspace.restored": "Restored the files, to start afresh without skills.",
};

/** Shows a run on stderr as it goes. A terminal gets streamed text and colour, and a pipe plain lines. */
export class Progress {
  readonly #live = process.stderr.isTTY;
  readonly #calls = new Map<string, { label: string; startedAt?: number }>();
  #steps = 0;
  #streamed = false;
  /** What is on the cursor's line: streamed text to end, or a running call to overwrite. */
  #openLine: "text" | "call" | undefined;
  #afterOutcome = false;

  /** For a run that is taken up midway. */
  catchUp(steps: number, open: { id: string; name: string; arguments: Record<string, unknown> }[]): void {
    this.#steps = steps;
    for (const call of open) this.#calls.set(call.id, { label: describeCall(call.name, call.arguments) });
  }

  text(delta: string): void {
    if (!this.#live) return;
    if (this.#openLine === "call") this.endLine();
    process.stderr.write(paint("dim", inert(delta)));
    this.#streamed = true;
    this.#openLine = delta.endsWith("\n") ? undefined : "text";
  }

  event(event: RunEvent): void {
    if (this.#afterOutcome) return;
    const { type, data } = event;
    if (type === "phase.started") this.#steps = 0;
    if (type === "model.requested") this.#beginStep(event.state);
    if (type === "model.replied") this.#replied(data.text, data.calls, data.final);
    if (type === "tool.started") this.#started(data.call, event.at);
    if (type === "tool.finished") this.#finished(event);
    if (type === "skills.selected") {
      for (const warning of data.warnings ?? []) this.#line(`Warning: ${warning}`, "yellow");
      if (data.skills.length > 0) this.#line(`Skills: ${describeEvent(event)}`, "cyan");
    }
    if (type === "run.finalized") this.#afterOutcome = true;
    if (NEWS[type]) this.#line(`${NEWS[type]} ${describeEvent(event, 400)}`, "yellow");
  }

  endLine(): void {
    if (this.#openLine) process.stderr.write(this.#openLine === "call" ? "\r\x1b[K" : "\n");
    this.#openLine = undefined;
  }

  #line(text: string, style?: Parameters<typeof note>[1]): void {
    this.endLine();
    note(text.trimEnd(), style);
  }

  #beginStep({ run }: RunEvent["state"]): void {
    this.#streamed = false;
    this.#line(`Step ${this.#steps + 1}${run === "toolsOnly" ? "" : ` (${run})`}`, "bold");
  }

  #replied(text: string, calls: Parameters<Progress["catchUp"]>[1], final: boolean | undefined): void {
    this.catchUp(this.#steps + 1, calls);
    const said = answerOf(text);
    if (said && !final && !this.#streamed) this.#line(`  ${oneLine(said, 200)}`, "dim");
  }

  #started(id: string, at: number): void {
    const call = this.#calls.get(id);
    if (!call) return;
    call.startedAt = at;
    if (!this.#live) return void (call.label.startsWith("shell ") && this.#line(`  running ${call.label}`));
    this.endLine();
    process.stderr.write(
      inert(`  … ${call.label}`).slice(0, Math.max(20, Math.floor(process.stderr.columns * 0.8))),
    );
    this.#openLine = "call";
  }

  #finished({ data: { call: id, tool, outcome, output, exitCode }, at }: RunEvent<"tool.finished">): void {
    const { label = tool, startedAt } = this.#calls.get(id) ?? {};
    this.#calls.delete(id);
    const took = startedAt === undefined ? "" : ` (${duration(at - startedAt)})`;
    const mark = this.#live ? (outcome === "ok" ? "✓" : "✗") : outcome;
    const why =
      outcome === "ok" ? "" : `: ${exitCode === undefined ? oneLine(output, 140) : `exit code ${exitCode}`}`;
    this.#line(`  ${mark} ${label}${took}${why}`, outcome === "ok" ? "green" : "red");
  }
}
