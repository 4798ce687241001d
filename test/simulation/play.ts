import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { loadRun } from "../../src/engine/load.js";
import { lastOpenSeq } from "../../src/engine/time-travel/fork-point.js";
import { codeOf } from "../../src/errors.js";
import { sql } from "../../src/store/backend.js";
import { readEvents } from "../../src/store/events.js";
import { readRun, readRuns } from "../../src/store/runs.js";
import { openStore, type Store } from "../../src/store/store.js";
import { type Act, perform } from "./acts.js";
import { audit } from "./audit.js";
import { DEADLINE_SECONDS } from "./clock.js";
import { layOut, verifyCommand } from "./files.js";
import { takeOverHost } from "./host.js";
import { MODELS } from "./model.js";
import { HARNESS } from "./outside.js";
import { Process } from "./process.js";
import { type Setup, Violation, World } from "./world.js";

/** How often a run may stand still, with no crash, before it counts as one that never ends. */
const MOST_ROUNDS = 150;
/** In real time. It only tells a hang from a busy machine. */
const HANG_MS = 60_000;
const WAY_ON: Record<string, Act> = { budget: "raise budget", provider: "resume", delivery: "resume" };

/** The real database and folder that one play after another takes place in. */
export class Stage {
  /** The last play's world, for a look at what went wrong. */
  world: World | undefined;
  #plays = 0;

  private constructor(
    readonly store: Store,
    readonly root: string,
  ) {}

  static async open(root = realpathSync(mkdtempSync(join(tmpdir(), "refold-simulation-")))) {
    return new Stage(await openStore("memory"), root);
  }

  async close() {
    await this.store.backend.close();
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Plays a scenario to its end, and checks every invariant. It throws a `Violation`. */
  async play(setup: Setup) {
    await this.#clear();
    const world = new World(this.store, this.root, setup);
    this.world = world;
    layOut(world);
    const restore = takeOverHost(world);
    let timer: NodeJS.Timeout | undefined;
    const hang = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Violation("run ends", "The engine hangs.")), HANG_MS);
    });
    try {
      await Promise.race([playAll(world), hang]);
    } finally {
      for (const process of world.processes) process.kill();
      clearTimeout(timer);
      restore();
    }
    return { world, ...(await audit(world)) };
  }

  async #clear() {
    rmSync(this.root, { recursive: true, force: true });
    mkdirSync(join(this.root, "store"), { recursive: true });
    const tables = await this.store.query(
      sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'migrations'"),
    );
    // Deleting is quicker, but leaves dead rows that later plays would have to step over.
    const command = ++this.#plays % 25 === 0 ? "TRUNCATE" : "DELETE FROM";
    await this.store.backend.run(tables.map(([name]) => sql(`${command} ${name}`)));
  }
}

async function playAll(world: World) {
  for (const [index, scenario] of [world.scenario, ...(world.scenario.sequels ?? [])].entries()) {
    const id = `run-${index + 1}`;
    world.scenario = scenario;
    await playRun(world, id, async ({ engine }) => {
      const followers = Array.from(
        { length: scenario.followers ?? 0 },
        (_, place) => `${id}-then-${place + 1}`,
      );
      for (const one of [id, ...followers]) await engine.start({ id: one, ...startOptions(world) });
    });
    const at = await forkPoint(world);
    if (at === undefined) continue;
    await playRun(world, `${id}-fork`, ({ engine }) => {
      const workspace = scenario.workspace ? join(world.root, `fork-${world.count("forks")}`) : undefined;
      return engine.fork(id, { id: world.id, at, workspace, message: scenario.forkMessage, by: "user" });
    });
  }
}

function startOptions(world: World) {
  const { options, workspace, skill, verifyFailures, queued, followers, deliveryFailures, attempts } =
    world.scenario;
  return {
    task: "Tidy the notes.",
    model: MODELS[0],
    timeout: DEADLINE_SECONDS,
    analysisTimeout: DEADLINE_SECONDS,
    workspace: workspace ? join(world.root, "workspace") : undefined,
    skills: skill && [join(world.root, "skills")],
    verify: verifyFailures === undefined ? undefined : verifyCommand(verifyFailures),
    detach: queued,
    sessionKey: followers === undefined ? undefined : "chat",
    deliver: deliveryFailures === undefined ? undefined : { to: "reader" },
    harness: attempts && HARNESS,
    ...options,
  };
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

/** The user's side: starts the run, and does what it takes to get it to its end. */
async function playRun(world: World, id: string, begin: (process: Process) => Promise<unknown>) {
  world.id = id;
  const decisions = [...(world.scenario.decisions ?? [])];
  let begun = false;
  for (let rounds = 0; rounds < MOST_ROUNDS; rounds += world.active?.dead ? 0 : 1) {
    const visitor = world.visitors.shift();
    if (visitor) {
      await takeTurn(visitor.process, visitor.finish);
      continue;
    }
    const { active } = world;
    const start = () => (active && !active.dead && !active.closed ? active : Process.start(world));
    // Runs keep their order in a session only once their starts are acknowledged.
    begun ||=
      (id.endsWith("-fork") || !world.scenario.followers) && (await readRun(world.store, id)) !== undefined;
    if (!begun) {
      const process = await start();
      await takeTurn(process, async () => {
        await begin(process);
        begun = true;
      });
      continue;
    }
    const open = (await readRuns(world.store, { open: true, limit: 100 })).reverse();
    if (open.length === 0) return;
    // A run that waits for a child is resumed like an interrupted one, and has to get its child going.
    const needsUser = (run) => run.waitingFor.find(({ kind }) => kind !== "child");
    const run = (world.planned.length === 0 && open.find(needsUser)) || open[0];
    const wait = needsUser(run);
    if (wait?.until) world.clock.pass(Math.max(0, wait.until - world.clock.now()));
    const isDue = run.id === id && (run.waitingFor.length > 0 || run.status === "queued");
    const goOn = world.chance.chance(0.1) ? "resume all" : "resume";
    const usual = wait ? (WAY_ON[wait.kind] ?? "approve") : goOn;
    const act = world.planned.shift() ?? (isDue ? decisions.shift() : undefined) ?? usual;
    const process = await start();
    await takeTurn(process, () => perform(process, act, run.id));
  }
  throw new Violation("run ends", `The run has stood still ${MOST_ROUNDS} times.`);
}

/** Lets one process work until it rests or dies. */
async function takeTurn(process: Process, work: () => Promise<unknown>) {
  const { world, runtime } = process;
  world.active = process;
  process.journal = undefined;
  try {
    await work();
    await runtime.drivers.shiftOf(world.id)?.done;
  } catch (error) {
    const isExpected = process.dead || (process.closed && codeOf(error) === "engine_closed");
    if (!isExpected) world.violate("no error", error?.stack ?? String(error));
  }
  await runtime.drivers.idle();
  if (process.dead) {
    await tick();
    if (world.chance.chance(0.1)) world.clock.pass(DEADLINE_SECONDS * 1000);
  }
  // Whether a command has ended by the time that the run goes on must not be left to a race.
  await Promise.all(world.commands.splice(0));
  if (world.violation) throw world.violation;
}
