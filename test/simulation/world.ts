import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import type { Charts } from "../../src/agent/charts/charts.js";
import type { Journal } from "../../src/agent/runtime.js";
import type { RunState } from "../../src/agent/state.js";
import type { Delivery } from "../../src/runs/delivery.js";
import { lastSeq } from "../../src/store/events.js";
import type { Store } from "../../src/store/store.js";
import { type Act, intrude } from "./acts.js";
import { VirtualClock } from "./clock.js";
import { Records } from "./machines/records.js";
import type { Message } from "./messages.js";
import type { Process } from "./process.js";
import { type Random, randomOf } from "./random.js";
import type { Intrusion, Scenario } from "./scenario.js";
import { type Entry, MCP_PREFIX, TOOLS } from "./tools.js";

export const CRASH_POINTS = [
  "before append",
  "after append",
  "in model call",
  "before side effect",
  "after side effect",
  "before file change",
  "after file change",
  "in command",
  "in live question",
] as const;
export type CrashPoint = (typeof CRASH_POINTS)[number];
/** At the others a crash would be like one at the point before, but an intrusion is not. */
export type Point = CrashPoint | "after read" | "between effects" | "in approval rule" | "in hook";

/** A promise to users that did not hold. */
export class Violation extends Error {
  constructor(
    readonly invariant: string,
    detail: string,
  ) {
    super(`${invariant}: ${detail}`);
  }
}

export function expect(holds: unknown, invariant: string, detail: string) {
  if (!holds) throw new Violation(invariant, detail);
}

export interface Setup {
  seed: string;
  scenario: Scenario;
  /** Asked at each crash point. */
  crashes?: (point: CrashPoint) => boolean;
  charts?: Charts;
}

/** All that outlasts a process: the store, the files, time, and the ledger of what tools really did. */
export class World {
  scenario: Scenario;
  /** The run in hand. */
  id = "";
  /** The process whose turn it is. Only one moves at a time, so a seed decides everything. */
  active: Process | undefined;
  violation: Violation | undefined;
  /** Files are being changed in one piece, with no crash point inside. */
  changing = false;
  /** A deadline has passed with a driver at work. */
  wasDelayed = false;
  readonly chance: Random;
  readonly clock: VirtualClock;
  readonly charts: Charts | undefined;
  readonly storeFolder: string;
  readonly toolNames: string[];
  readonly usesMcp: boolean;
  readonly processes = new Set<Process>();
  readonly holds = new Map<string, Process>();
  /** What the user does next, before looking at the run: requests under way, and those held for a crash. */
  readonly visitors: { process: Process; finish: () => Promise<void> }[] = [];
  readonly planned: Act[] = [];
  /** What is left of the scenario's decisions. */
  decisions: Act[] = [];
  /** The runs that have an effect in hand. */
  readonly working = new Set<{ process: Process; journal: Journal }>();
  /** The run that each effect works for, by its signal, since a request does not name its run. */
  readonly journals = new WeakMap<AbortSignal, Journal>();
  readonly commands: Promise<unknown>[] = [];

  readonly ledger: Entry[] = [];
  readonly records = new Records();
  readonly deliveries: (Delivery & { taken: boolean; retries: number })[] = [];
  readonly acknowledged: { run: string; by: string; type: string }[] = [];
  /** The runs whose start has been acknowledged. */
  readonly started = new Set<string>();
  readonly messages: Message[] = [];
  /** What the user had said in each step's request, as the model got it. */
  readonly heard: { run: string; text: string }[] = [];
  /** The states that journals have held, by their event's hash. Several may record one seq, and only one commits. */
  readonly live = new Map<string, RunState>();
  /** Each run's files as its cleanup left them. */
  readonly restored = new Map<string, Record<string, string | null>>();
  /** Every crash point that was passed, and those at which a process died. */
  readonly trace: string[] = [];
  readonly crashed: CrashPoint[] = [];

  readonly #counts = new Map<unknown, number>();
  readonly #crashes: (point: CrashPoint) => boolean;
  #intruding = false;
  #stored = "";

  constructor(
    readonly store: Store,
    readonly root: string,
    { seed, scenario, crashes = () => false, charts }: Setup,
  ) {
    this.scenario = scenario;
    this.charts = charts;
    this.chance = randomOf(`${seed} world`);
    this.clock = new VirtualClock(this.chance);
    this.storeFolder = join(root, "store");
    this.#crashes = crashes;
    const script = JSON.stringify(scenario);
    this.usesMcp = script.includes(MCP_PREFIX);
    this.toolNames = Object.keys(TOOLS).filter((name) => script.includes(`"${name}`));
  }

  /** How often this has been counted before. */
  count(what: unknown) {
    const before = this.#counts.get(what) ?? 0;
    this.#counts.set(what, before + 1);
    return before;
  }

  /** Noted and not thrown, since the engine would take an error for the model's or the tool's. */
  violate(invariant: string, detail: string) {
    this.violation ??= new Violation(invariant, detail);
  }

  changeFiles<T>(change: () => T) {
    this.changing = true;
    try {
      return change();
    } finally {
      this.changing = false;
    }
  }

  /** Throws if the process dies here. */
  mayCrash(process: Process, point: CrashPoint) {
    process.expectAlive();
    this.trace.push(point);
    if (this.#crashes(point)) this.crash(process, point);
  }

  crash(process: Process, point: Point) {
    if (isCrashPoint(point)) this.crashed.push(point);
    this.trace.push("crash");
    process.kill();
    process.expectAlive();
  }

  /** A place where a process waits, so that anything may happen meanwhile. */
  async reach(process: Process, point: Point) {
    process.expectAlive();
    if (point !== "after read") this.clock.pass(1);
    const { intrusions } = this.scenario;
    if (intrusions && !this.#intruding && this.holds.get(this.id) === process && (await this.#isStored())) {
      for (const intrusion of intrusions) {
        if (this.#isDue(intrusion, process, point)) await this.#let(intrusion, process, point);
      }
    }
    if (isCrashPoint(point)) this.mayCrash(process, point);
    process.expectAlive();
  }

  /** Nobody can ask anything of a run before its first commit. */
  async #isStored() {
    if (this.#stored !== this.id && (await lastSeq(this.store, this.id)) > 0) this.#stored = this.id;
    return this.#stored === this.id;
  }

  #isDue(intrusion: Intrusion, { journal, dead }: Process, point: Point) {
    if (dead || (intrusion.at && intrusion.at !== point)) return false;
    if (intrusion.in && !journal?.state.stack.some(({ value }) => value === intrusion.in)) return false;
    return this.count(intrusion) === (intrusion.skip ?? 0);
  }

  async #let({ act, direct }: Intrusion, process: Process, point: Point) {
    if (direct) {
      this.planned.push(act);
      this.crash(process, point);
    }
    this.#intruding = true;
    try {
      await intrude(process, act);
      await tick();
    } finally {
      this.#intruding = false;
    }
  }
}

function isCrashPoint(point: Point): point is CrashPoint {
  return CRASH_POINTS.includes(point as CrashPoint);
}
