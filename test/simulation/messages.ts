import type { Process } from "./process.js";
import { startOptions } from "./start-options.js";
import type { World } from "./world.js";

export const QUEUES = ["followup", "steer", "collect", "interrupt"] as const;
export type Queue = (typeof QUEUES)[number];

/** A message to the session, as its sender knows it. It is sent again until it is acknowledged. */
export interface Message {
  id: string;
  text: string;
  queue: Queue;
  sends: number;
  /** The messages that had been acknowledged when it was first sent. */
  after?: Message[];
  /** The session's first run had been, too. */
  isAfterStart?: boolean;
  /** The run that `start` returned, and when. */
  acknowledged?: { run: string; at: number };
}

export function addMessage({ messages }: World, queue: Queue) {
  const number = messages.length + 1;
  const message: Message = { id: `message-${number}`, text: `See to item ${number}.`, queue, sends: 0 };
  messages.push(message);
  return message;
}

export async function send({ world, engine }: Process, message: Message) {
  const { id, text: task, queue } = message;
  message.sends += 1;
  message.after ??= world.messages.filter(({ acknowledged }) => acknowledged);
  message.isAfterStart ??= world.started.has("run-1");
  const run = await engine.start({ ...startOptions(world), id, task, queue });
  message.acknowledged = { run: run.id, at: world.clock.now() };
}

export function unacknowledged({ messages }: World) {
  return messages.filter(({ acknowledged }) => !acknowledged);
}

export async function sendAll(process: Process) {
  for (const message of unacknowledged(process.world)) await send(process, message);
}
