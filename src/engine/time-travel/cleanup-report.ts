import type { EventData } from "../../events/index.js";
import type { Trees } from "../../workspace/tree.js";
import { attribute } from "./attribution.js";
import type { Act } from "./history.js";

interface Cleanup {
  /** The snapshots at the run's start, before the cleanup, and as it planned them. */
  start: string;
  from: string;
  to: string;
  acts: Act[];
  /** Where the plan could not be carried out, and why. */
  left: Map<string, string>;
  aside: string;
}

const LISTED = 1000;
const BY_OTHERS = "It changed while none of this run's tools ran.";
const UNATTRIBUTED = "It changed during a crash, so it may be someone else's work.";

/** It follows from the plan, so a cleanup that was killed and resumed reports the whole of its work. */
export async function reportCleanup(
  trees: Trees,
  { start, from, to, acts, left, aside }: Cleanup,
): Promise<Omit<EventData<"workspace.restored">, "after">> {
  const remaining = await trees.unstored(to);
  const identities = new Set(remaining.values());
  const done = (await trees.between(from, to)).filter(({ path }) => !left.has(path));
  const movedAside = done.filter(({ before }) => before?.kind === "unstored" && !identities.has(before.ref));

  const unclosed = acts.map((act) =>
    act.after === undefined ? { ...act, after: from, unwatched: true } : act,
  );
  const { stretches, doubtful } = await attribute(trees, unclosed);
  const there = await trees.unstored(start);
  const lost = new Set<string>();
  for (const stretch of stretches) {
    for (const { path, before } of await trees.between(stretch.before, stretch.after))
      if (before?.kind === "unstored" && there.has(path) && !identities.has(before.ref)) lost.add(path);
  }
  const kept = (await trees.between(start, to))
    .filter(({ path }) => !there.has(path) && !left.has(path))
    .map(({ path }) => ({ path, reason: doubtful.has(path) ? UNATTRIBUTED : BY_OTHERS }));

  let more = 0;
  const listed = <Item>(items: Item[]): Item[] => {
    more += Math.max(0, items.length - LISTED);
    return items.slice(0, LISTED);
  };
  const pathsOf = (changes: { path: string }[]): string[] => listed(changes.map(({ path }) => path || "."));
  return {
    restored: pathsOf(done.filter(({ after }) => after)),
    removed: pathsOf(done.filter(({ before, after }) => !after && before?.kind !== "unstored")),
    kept: listed([...Array.from(left, ([path, reason]) => ({ path, reason })), ...kept]),
    movedAside: pathsOf(movedAside),
    aside: movedAside.length > 0 ? aside : undefined,
    untouched: listed([...remaining.keys()].filter((path) => there.has(path) && !lost.has(path))),
    lost: listed([...lost]),
    more: more || undefined,
  };
}
