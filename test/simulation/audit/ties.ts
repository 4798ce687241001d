import { describeEvent } from "../../../src/agent/describe.js";
import type { RunEvent } from "../../../src/agent/events.js";
import { answerOf } from "../../../src/models/answer.js";
import { expect, type World } from "../world.js";
import { auditBudget } from "./budget.js";
import { find, logOf, splitAtRetries } from "./log.js";
import { auditMessages } from "./messages.js";
import { auditSessions } from "./sessions.js";

/** Checks what holds between runs: children, sessions and deliveries. */
export async function auditTies(world: World, logs: RunEvent[][]) {
  // A fork keeps none of its parent's ties, so only its own events count.
  const tied = logs.map((log) => log.slice((find(log, "run.forked")?.seq ?? 1) - 1));
  for (const log of tied) {
    const { parent, deliverTo } = log[0].data.ties ?? {};
    if (parent) auditChild(log, logOf(tied, parent.run));
    if (parent) auditProgress(log, logOf(tied, parent.run));
    if (deliverTo)
      for (const [retries, part] of splitAtRetries(log).entries()) auditDelivery(world, part, retries);
    auditParent(log, tied);
    if (!parent) auditBudget(log, tied);
  }
  await auditSessions(world, tied);
  await auditMessages(world, tied);
}

function auditChild(child: RunEvent[], parent: RunEvent[]) {
  const [{ stream: id }] = child;
  const told = parent.filter(({ type, data }) => type === "child.finished" && data.run === id);
  expect(
    told.length === 1,
    "child reports once",
    `The parent heard ${told.length} times of its child's end.`,
  );
  const outcome = find(child, "run.finalized");
  expect(
    told[0].data.status === outcome.data.status,
    "child reports once",
    "The parent heard another status.",
  );
  const spawned = parent.find(({ type, data }) => type === "child.spawned" && data.run === id);
  // A retried parent has had an outcome before.
  const end = find(parent.slice(parent.indexOf(spawned)), "run.finalized");
  const isInOrder = outcome.at <= told[0].at && told[0].seq < end.seq;
  expect(isInOrder, "child ends first", "The parent ended before its child.");
  const wasRead = parent.some(({ type, seq }) => type === "model.requested" && seq > told[0].seq);
  expect(
    wasRead || end.data.status !== "success",
    "child ends first",
    "The parent succeeded with a result unread.",
  );
}

/** A report may be lost, but none is made up, doubled, out of order or late. */
function auditProgress(child: RunEvent[], parent: RunEvent[]) {
  const [{ stream: id, data }] = child;
  const replies = data.ties.parent.streams ? child.filter(({ type }) => type === "model.replied") : [];
  const about = parent.filter((event) => event.data.run === id);
  let told = 0;
  for (const report of about.filter(({ type }) => type === "child.reported")) {
    const isSource = (reply, index) =>
      index >= told &&
      reply.at <= report.at &&
      report.data.text === (answerOf(reply.data.text) || describeEvent(reply, 2000));
    told = replies.findIndex(isSource) + 1;
    expect(told > 0, "true progress", `Report ${report.seq} follows from no new reply of the child's.`);
  }
  expect(about.at(-1).type === "child.finished", "true progress", "A child reported after its end.");
}

function auditParent(log: RunEvent[], logs: RunEvent[][]) {
  const calls = log.filter(({ type, data }) => type === "tool.finished" && data.tool === "spawn_agent");
  const accepted = calls.filter(({ data }) => data.outcome === "ok").length;
  const children = logs.filter(([{ data }]) => data.ties?.parent?.run === log[0].stream).length;
  const isOneEach = accepted <= children && children <= calls.length;
  expect(
    isOneEach,
    "unsafe once",
    `${accepted} accepted calls of ${calls.length} made ${children} children.`,
  );
}

/** Each outcome of a retried run has a delivery of its own. */
function auditDelivery({ deliveries }: World, log: RunEvent[], retries: number) {
  const [{ stream: id }] = log;
  const own = deliveries.filter((delivery) => delivery.result.id === id && delivery.retries === retries);
  const sharing = deliveries.filter((delivery) => delivery.id === own[0]?.id);
  const hasOneId = sharing.length === own.length && own.every((delivery) => sharing.includes(delivery));
  expect(hasOneId, "one delivery id", `The deliveries of ${id} have no one id of their own.`);
  const { status } = find(log, "run.finalized").data;
  expect(
    own.every(({ result }) => result.status === status),
    "true result",
    `${id} delivered another status.`,
  );
  const end = log.findLast(({ type }) =>
    ["run.delivered", "delivery.failed", "run.finalized"].includes(type),
  );
  const wasGivenUp =
    end.data.error !== undefined || log.some(({ type, seq }) => type === "run.cancelled" && seq > end.seq);
  const arrived = own.some(({ taken }) => taken);
  expect(
    arrived || (wasGivenUp && end.type !== "run.finalized"),
    "result is delivered",
    `${id} was never delivered.`,
  );
}
