import type { RunEvent } from "../../../src/agent/events.js";
import { sessionIdOf } from "../../../src/agent/sessions/session.js";
import type { Message } from "../messages.js";
import { SESSION } from "../start-options.js";
import { expect, type World } from "../world.js";
import { find, logOf, sessionRecords } from "./log.js";

const timesIn = (text: string, { text: part }: Message) => text.split(part).length - 1;
const carries = ({ data }: RunEvent, { text }: Message) => data.task === text || data.text === text;

/** Checks what came of each message to the session, against what its sender was told. */
export async function auditMessages(world: World, logs: RunEvent[][]) {
  if (world.messages.length === 0) return;
  const records = (type: string) => sessionRecords(world.store, sessionIdOf(SESSION), type);
  const line = (await records("session.queued")).map(({ run }) => logOf(logs, run));
  const conversation = JSON.stringify(await records("session.left"));
  for (const message of world.messages) {
    auditOnce(world, message, line, conversation);
    auditOrder(world, message, line);
    if (message.queue === "collect") auditCollect(world, message, line);
    if (message.queue === "interrupt") auditInterrupt(message, line);
  }
}

function auditOnce({ heard }: World, message: Message, line: RunEvent[][], conversation: string) {
  const { id, queue, sends, acknowledged } = message;
  const check = (holds: boolean, detail: string) => expect(holds, "message counts once", `${id} ${detail}.`);
  const log = logOf(line, acknowledged.run);
  check(
    log.some((event) => carries(event, message)),
    `is not in ${acknowledged.run}`,
  );

  // Only a run of its own makes a message idempotent.
  const mayJoin = queue === "steer" || queue === "collect";
  check(mayJoin || acknowledged.run === id, "has joined another run");
  const copies = line.flat().filter((event) => carries(event, message)).length;
  check(copies <= (mayJoin ? sends : 1), `is stored ${copies} times`);
  check(timesIn(conversation, message) === copies, "is not once in the session's conversation");
  check(
    heard.every(({ text }) => timesIn(text, message) <= copies),
    "is doubled in a request",
  );
  const wasHeard = heard.some(({ run, text }) => run === acknowledged.run && timesIn(text, message) > 0);
  check(wasHeard || find(log, "run.finalized").data.status !== "success", "never reached the model");
}

function auditOrder({ heard }: World, message: Message, line: RunEvent[][]) {
  const events = line.flat();
  const placeOf = (one: Message) => events.findIndex((event) => carries(event, one));
  for (const earlier of message.after) {
    // To steer is to pass those that wait.
    if (message.queue === "steer" && events[placeOf(message)].stream !== events[placeOf(earlier)].stream)
      continue;
    const isSwapped = ({ text }) =>
      earlier.sends === 1 &&
      text.includes(message.text) &&
      text.indexOf(earlier.text) > text.indexOf(message.text);
    const isInOrder = placeOf(earlier) < placeOf(message) && !heard.some(isSwapped);
    expect(isInOrder, "message order", `${message.id} has passed ${earlier.id}.`);
  }
}

function auditCollect({ messages }: World, message: Message, line: RunEvent[][]) {
  const { id, acknowledged, after } = message;
  const openerOf = (run: string) => messages.find((one) => one.id === run);
  expect(
    openerOf(acknowledged.run)?.queue === "collect",
    "queue mode",
    `${id} has joined a run that does not collect.`,
  );
  const ahead = line[line.indexOf(logOf(line, id)) - 1];
  const opener = ahead && openerOf(ahead[0].stream);
  if (opener?.queue !== "collect" || !after.includes(opener)) return;
  // Its turn has come once the run before it has its outcome.
  const before = line[line.indexOf(ahead) - 1];
  const wasInLine = [before, ahead].every(
    (log) =>
      log && !log.some(({ type, at }) => /^run.(finalized|cancelled)$/.test(type) && at <= acknowledged.at),
  );
  expect(!wasInLine, "queue mode", `${id} has not joined ${opener.id}, which was still collecting.`);
}

function auditInterrupt({ id, acknowledged, after, isAfterStart }: Message, line: RunEvent[][]) {
  const earlier = [isAfterStart && "run-1", ...after.map((message) => message.acknowledged.run)];
  for (const log of line.slice(0, line.indexOf(logOf(line, id)))) {
    if (!earlier.includes(log[0].stream)) continue;
    const work = log.slice(0, find(log, "run.finalized").seq);
    const late = work.find(({ type, at }) => type === "model.requested" && at > acknowledged.at);
    expect(!late, "queue mode", `${log[0].stream} went on after ${id} had interrupted it.`);
  }
}
