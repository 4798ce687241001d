import { SESSION_PREFIX } from "../../src/engine/sessions/session.js";
import type { RunEvent } from "../../src/events/index.js";
import { readEvents } from "../../src/store/events.js";
import { expect, type World } from "./world.js";

const find = (log: RunEvent[], type: string) => log.find((event) => event.type === type);

/** Checks what holds between runs: children, sessions and deliveries. `logs` are in the order of their starts. */
export async function auditTies(world: World, logs: RunEvent[][]) {
  // A fork keeps none of its parent's ties, so only its own events count.
  const tied = logs.map((log) => log.slice((find(log, "run.forked")?.seq ?? 1) - 1));
  for (const [index, log] of tied.entries()) {
    const { session, parent, deliverTo } = log[0].data.ties ?? {};
    if (parent) auditChild(log, tied.find(([{ stream }]) => stream === parent.run) ?? []);
    if (deliverTo) auditDelivery(world, log);
    if (session) await auditSession(world, log, tied.slice(0, index));
    auditParent(log, tied);
  }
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
  const end = find(parent, "run.finalized");
  const isInOrder = outcome.at <= told[0].at && told[0].seq < end.seq;
  expect(isInOrder, "child ends first", "The parent ended before its child.");
  const wasRead = parent.some(({ type, seq }) => type === "model.requested" && seq > told[0].seq);
  expect(
    wasRead || end.data.status !== "success",
    "child ends first",
    "The parent succeeded with a result unread.",
  );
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

function auditDelivery({ deliveries }: World, log: RunEvent[]) {
  const [{ stream: id }] = log;
  const own = deliveries.filter(({ result }) => result.id === id);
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

async function auditSession({ store }: World, log: RunEvent[], earlier: RunEvent[][]) {
  const [{ stream: id, data }] = log;
  const session = data.ties.session.id;
  let recorded = 0;
  for await (const event of readEvents(store, SESSION_PREFIX + session, { types: ["session.left"] })) {
    if (JSON.parse(event.data).run === id) recorded += 1;
  }
  expect(recorded === 1, "session order", `The session records ${id} ${recorded} times.`);

  const joined = find(log, "session.joined");
  for (const ahead of earlier.filter(([first]) => first.data.ties?.session?.id === session)) {
    const hadEnded = !joined || find(ahead, "run.finalized").at <= joined.at;
    expect(hadEnded, "session order", `${id} began before ${ahead[0].stream} had its outcome.`);
  }
}
