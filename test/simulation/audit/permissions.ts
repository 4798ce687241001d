import type { World } from "../world.js";
import { recordsOf } from "./log.js";

const TYPES = [
  "run.started",
  "settings.changed",
  "approval.requested",
  "approval.granted",
  "approval.denied",
];

/** Checked as an outside agent gets its answer, which must by then be in the store. */
export async function auditPermission(world: World, token: string, allowed: boolean) {
  const records = await recordsOf(world.store, world.id, ...TYPES);
  const asked = records.findIndex(({ input }) => input?.token === token);
  const isRight =
    asked < 0
      ? allowed && records.some(({ settings, changes, always }) => (settings ?? changes)?.yes || always)
      : records.slice(asked + 1).find(({ call }) => call)?.type ===
        (allowed ? "approval.granted" : "approval.denied");
  if (!isRight)
    world.violate(
      "approval holds",
      `An agent was told ${allowed ? "yes" : "no"}, and no such decision is stored.`,
    );
}
