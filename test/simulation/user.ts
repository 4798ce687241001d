import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { lastOpenSeq } from "../../src/agent/lifecycle/fork-point.js";
import { loadRun } from "../../src/agent/reducer.js";
import { findEvent, readEvents } from "../../src/store/events.js";
import { readRun } from "../../src/store/runs.js";
import { readRuns } from "../../src/store/selection.js";
import { type Act, perform } from "./acts.js";
import { auditLine } from "./audit/lanes.js";
import { sessionRecords } from "./audit/log.js";
import { DEADLINE_SECONDS } from "./clock.js";
import { addMessage, sendAll, unacknowledged } from "./messages.js";
import { Process } from "./process.js";
import { startOptions } from "./start-options.js";
import { Violation, type World } from "./world.js";

/** How often a run may stand still, with no crash, before it counts as one that never ends. */
export const MOST_ROUNDS = 150;
const WAY_ON: Record<string, Act> = {
  budget: "raise budget",
  provider: "resume",
  delivery: "resume",
  crashes: "resume",
};

/** The user's side of a scenario: starts each run, and does what it takes to get it to its end. */
export async function playAll(world: World) {
  for (const [index, scenario] of [world.scenario, ...(world.scenario.sequels ?? [])].entries()) {
    const id = `run-${index + 1}`;
    world.scenario = scenario;
    await playRun(world, id, (process) => startAll(process, id));
    if (scenario.retry)
      await playRetry(world, id, ({ engine }) => engine.retry(id, { ...scenario.retry, by: "user" }));
    const at = await forkPoint(world);
    if (at !== undefined) {
      await playRun(world, `${id}-fork`, ({ engine }) => {
        const workspace = scenario.workspace ? join(world.root, `fork-${world.count("forks")}`) : undefined;
        return engine.fork(id, { id: world.id, at, workspace, message: scenario.forkMessage, by: "user" });
      });
    } else if (scenario.goesOn && (await readRun(world.store, id)).status === "incomplete") {
      const more = { maxIterations: 30, timeout: 100 * DEADLINE_SECONDS, by: "user" };
      await playRetry(world, id, ({ engine }) => engine.resume(id, more));
    }
  }
}

/** A user whose process dies before the retry is stored asks again. */
async function playRetry(world: World, id: string, retry: (process: Process) => Promise<unknown>) {
  const { store } = world;
  while (!(await findEvent(store, id, "run.retried"))) {
    if (!["failed", "incomplete"].includes((await readRun(store, id)).status)) return;
    if (await hasLaterTurn(world, id)) return expectRefusal(world, id, retry);
    await takeTurn(world, retry);
  }
  await playRun(world, id, async () => {});
}

async function hasLaterTurn({ store }: World, id: string) {
  const { session } = (await loadRun(store, id)).state.ties;
  return session && (await sessionRecords(store, session.id, "session.queued")).at(-1).run !== id;
}

function expectRefusal(world: World, id: string, retry: (process: Process) => Promise<unknown>) {
  return takeTurn(world, async (process) => {
    const refusal = await retry(process).then(() => "nothing", String);
    if (!process.dead && !refusal.includes("has moved on"))
      world.violate("session order", `A retry of ${id} after a later turn threw ${refusal}.`);
  });
}

async function startAll(process: Process, id: string) {
  const { world, engine } = process;
  const { rivals = 0, messages = [] } = world.scenario;
  await engine.start({ ...startOptions(world), id });
  world.started.add(id);
  for (let place = 1; place <= rivals; place++)
    await engine.start({ ...startOptions(world), id: `${id}-rival-${place}`, sessionKey: undefined });
  if (world.count(`${id} messages`) === 0) for (const queue of messages) addMessage(world, queue);
  await sendAll(process);
}

async function forkPoint({ scenario: { forkAt, workspace }, store, id }: World) {
  if (forkAt === undefined) return undefined;
  // A run that was stopped before its first snapshot has no files to fork.
  if (workspace && !(await loadRun(store, id)).state.files.first) return undefined;
  const states: string[] = [];
  for await (const { state } of readEvents(store, id, { through: await lastOpenSeq(store, id) })) {
    states.push(state);
  }
  if (typeof forkAt === "number") return 1 + Math.floor(forkAt * states.length);
  return 1 + states.findIndex((state) => state.includes(`:"${forkAt}"`)) || undefined;
}

/** Returns once no run is open. */
async function playRun(world: World, id: string, begin: (process: Process) => Promise<unknown>) {
  const { scenario, store } = world;
  world.id = id;
  world.decisions = [...(scenario.decisions ?? [])];
  // Where several runs are started, the user goes on starting until all are acknowledged.
  const isOneStart = id.endsWith("-fork") || !(scenario.messages?.length || scenario.rivals);
  let begun = false;
  for (let rounds = 0; rounds < MOST_ROUNDS; rounds += world.active?.dead ? 0 : 1) {
    const visitor = world.visitors.shift();
    begun ||= isOneStart && (await readRun(store, world.id)) !== undefined;
    if (visitor) await takeTurn(world, visitor.finish, visitor.process);
    else if (!begun) {
      await takeTurn(world, async (process) => {
        await begin(process);
        begun = true;
      });
    } else if (unacknowledged(world).length > 0) await takeTurn(world, sendAll);
    else {
      const open = (await readRuns(store, { open: true, limit: 100 })).reverse();
      if (open.length === 0) return;
      await auditLine(world, open);
      const [act, run] = nextAct(world, open);
      await takeTurn(world, (process) => perform(process, act, run));
    }
  }
  throw new Violation("run ends", `The run has stood still ${MOST_ROUNDS} times.`);
}

function nextAct(world: World, open): [Act, string] {
  // A run that waits for a child is resumed like an interrupted one, and has to get its child going.
  const needsUser = (run) => run.waitingFor.find(({ kind }) => kind !== "child");
  const run = (world.planned.length === 0 && open.find(needsUser)) || open[0];
  const wait = needsUser(run);
  if (wait?.until) world.clock.pass(Math.max(0, wait.until - world.clock.now()));
  const isDue = run.id === world.id && (run.waitingFor.length > 0 || run.status === "queued");
  // Only runs that go on together can fill a lane.
  const goOn = world.chance.chance(world.scenario.laneCap ? 0.7 : 0.1) ? "resume all" : "resume";
  const usual = wait ? (WAY_ON[wait.kind] ?? "approve") : goOn;
  return [world.planned.shift() ?? (isDue ? world.decisions.shift() : undefined) ?? usual, run.id];
}

/** Lets one process work until it rests or dies: the one given, or else the last, or else a new one. */
export async function takeTurn(world: World, work: (process: Process) => Promise<unknown>, given?: Process) {
  const { active } = world;
  const process = given ?? (active && !active.dead && !active.closed ? active : await Process.start(world));
  world.active = process;
  process.journal = undefined;
  await process.meanwhile(async () => {
    await work(process);
    await process.runtime.kernel.activeRun(world.id)?.done;
  });
  await process.idle();
  if (process.dead) {
    await tick();
    if (world.chance.chance(0.1)) world.clock.pass(DEADLINE_SECONDS * 1000);
  }
  // Whether a command has ended by the time that the run goes on must not be left to a race.
  await Promise.all(world.commands.splice(0));
  if (world.violation) throw world.violation;
}
