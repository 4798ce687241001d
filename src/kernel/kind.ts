import type { RefoldError } from "../base/errors.js";
import type { Release } from "../store/backend.js";
import type { StoredEvent } from "../store/chain.js";
import type { StillSelected } from "../store/selection.js";
import type { Draft, KernelDraft, Logged } from "./events.js";
import type { Effect, KernelState, Reducer } from "./fold.js";
import type { Journal } from "./journal.js";

/** What is asked of a run from outside. It may wait in the store as JSON, so a released shape stays readable. */
export interface Request {
  kind: string;
  /** Makes the request count once. Its event must be an `event.sent` or an `event.deferred` whose data starts with this `key`. */
  key?: string;
  /** It counts only if the run, with its mail taken, still fits this. */
  onlyIf?: StillSelected;
  /** When it was stored for later. Timers that fell due after that do not come before it. */
  postedAt?: number;
}

/** The kernel sends this to a child whose parent has stopped. Every kind must take it. */
export interface CancelRequest extends Request {
  kind: "cancel";
  by: string;
  /** It is meant for the run's work, and not for what follows its outcome. */
  workOnly?: boolean;
  /** The run gets no chance to undo its work first. */
  force?: boolean;
}

/** The data of `child.finished`. A kind may add fields. */
export type ChildResult = KernelDraft<"child.finished">["data"] & Record<string, unknown>;

/** Why an effect is told to stop. */
export class Stop extends Error {
  override readonly name = "AbortError";

  /** `lost`: this driver may no longer write, so whatever can go on without it should. */
  constructor(readonly why: "cancelled" | "interrupted" | "lost") {
    super(`The run was ${why}.`);
  }
}

/** Events that fall due at a time. */
export interface Timer<Event extends Draft = Draft> {
  at: number;
  events: Event[];
  /** The event that set it, where firing one timer can set the next. */
  setBy?: number;
  /** It counts driven time, so it cannot fall due while no one drives the run. */
  needsDriver?: boolean;
}

/** Records events from outside any effect's own course. False: the driver has left, so they take a request. */
export type Recorder<Event extends Draft = Draft> = (events: Event[]) => boolean;

/** Carries out the effects of one run, for as long as one driver has it. */
export interface Performer<Event extends Draft = Draft> {
  /**
   * An effect records events in the journal, or returns them. It commits before it does anything that the
   * world can see, and must bear being run again after a crash. The signal aborts with a `Stop`.
   */
  perform(effect: Effect, signal: AbortSignal): Promise<Event[] | undefined>;
  /** `error` is what broke the driver off, if anything did. */
  close?(error?: unknown): void | Promise<void>;
}

/** Follows a run from its first event, so that what its caller gets at the end need not be read back from the log. */
export interface Tally<State extends KernelState = KernelState, Event extends Draft = Draft> {
  add(event: Event): void;
  total(state: State): unknown;
}

/** A run may work. */
export interface Admitted {
  release: Release;
}

/** A run must wait for its turn. */
export interface Blocked {
  /** Runs with the same line wait behind each other, and only the first looks at the store. */
  line: string;
  /** A notice of one of these streams may mean that the way is clear. */
  streams: string[];
  isBlocked(): Promise<boolean>;
  /** Whatever is ahead waits for a person, and wakes this run when it ends. So no driver stays for it. */
  isStuck?: boolean;
}

/** A kind of run. The kernel stores, drives, wakes and forks it, and knows nothing else of it. */
export interface Kind<State extends KernelState = KernelState, Event extends Draft = Draft>
  extends Reducer<State, Event> {
  /** The events that a request makes of this state. It throws a `RefoldError` to refuse. */
  decide(state: State, request: Request): Event[];
  open(journal: Journal<State, Event>, record: Recorder<Event>): Performer<Event> | Promise<Performer<Event>>;
  /** The events that announce new work, such as a call. An effect that is in flight when the run is paused stops at one. */
  startsWork?: readonly Event["type"][];
  /** Its effects do nothing before their own first commit, so that commit can hold the request that led to them. */
  sharesFirstCommit?: boolean;
  /** The earliest timer. One that can fall due while the run waits must also be an `until` in its summary. */
  timer?(journal: Journal<State, Event>): Timer<Event> | undefined;
  /** What the run's parent is told. It must be there by the state before the run's last event. */
  result?(state: State): ChildResult | undefined;
  /** Whether the run has been cancelled and undoes its work, which may take any time. */
  isCompensating?(state: State): boolean;
  /** What a parent is told of a child that no longer exists, if more than that it was cancelled. */
  lostChild?(run: string): ChildResult;
  tally?(): Tally<State, Event>;
  /** Settles what was open where a run was forked. */
  onFork?(state: State): Event[];
  hooks?: KindHooks<State, Event>;
}

/** Where a kind has a say in who drives its runs, and when. */
export interface KindHooks<State extends KernelState, Event extends Draft> {
  /** Whether a request only says something, so that taking it leaves nothing that must be driven. */
  isMessage?(request: Request): boolean;
  /** Throws to refuse a request from the inbox, whose sender may have lacked the code to check it. */
  screen?(state: State, request: Request): Promise<void>;
  /** What to record in place of a refused request, if anything. `"later"` leaves it in the inbox for another process. */
  onRefusal?(state: State, request: Request, error: RefoldError): Event[] | RefoldError | "later" | undefined;
  /** Whether a request's event uses up its key. By default it does. */
  usesKey?(event: StoredEvent): boolean;
  /** Records what follows at once from these events, in their commit. With none, someone has asked the run to go on. */
  afterRecord?(journal: Journal<State, Event>, events: readonly Event[]): void;
  /** What the run's children must hear of a request. It is posted to them in the request's own commit. */
  forChildren?(request: Request): Request | undefined;
  /** Runs once a run is stored, and whenever it has been loaded under its lock. */
  onLock?(state: State): Promise<void>;
  /** Sees each event as it is recorded. */
  onRecord?(journal: Journal<State, Event>, event: () => Logged<Event>, before: State): void;
  /** Whether the run can only be driven from another machine. */
  isElsewhere?(state: State): boolean;
  /** Throws if this process cannot drive the run, once the request has been taken. */
  checkDrivable?(state: State, request: Request | undefined): Promise<void>;
  /** Records what must change for this process to drive the run. */
  onClaim?(journal: Journal<State, Event>): void;
  /** Whether the run must ask `admit` for its turn before it works. */
  standsInLine?(state: State): boolean;
  admit?(state: State): Promise<Admitted | Blocked>;
}
