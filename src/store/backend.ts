import type { StoredEvent } from "../events/stored.js";

export type Parameter = string | number | null | Uint8Array;
/** Columns in the order selected, each as PostgreSQL's text. */
export type Row = (string | null)[];

export interface Statement {
  /** Prepared once for each distinct text, so values belong in `values`. */
  text: string;
  values?: Parameter[];
}

/** A hint that something changed. It can be lost, so whoever waits on one also polls. */
export type Notice =
  | { kind: "appended"; stream: string; from: number; to: number; events?: StoredEvent[] }
  | { kind: "posted" | "released"; stream: string };

export type Release = () => Promise<void>;

/** Locks that end with their holder's process. */
export interface Holds {
  tryHold(name: string): Promise<Release | undefined>;
  isHeld(name: string): Promise<boolean>;
}

/** A database as the store needs it. */
export interface Backend extends Holds {
  /**
   * Runs the statements as one durable transaction. After a lost connection they may run a second
   * time, so every write must be safe to repeat.
   */
  run(statements: Statement[]): Promise<Row[][]>;
  /** Tells other processes. */
  publish(notice: Notice): void;
  onNotice(listener: (notice: Notice) => void): void;
  /** A private folder on this machine, for spooled output and caches. */
  readonly folder: string;
  close(): Promise<void>;
}

export function sql(text: string, ...values: Parameter[]): Statement {
  return { text, values };
}
