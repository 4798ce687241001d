/**
 * A process of its own that runs one command. It outlives the engine, so it is the one to enforce
 * the limits and to write down how the command ended.
 */

import { execFileSync, spawn } from "node:child_process";
import { closeSync, constants, fsyncSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { waitForLockSync } from "fs-native-extensions";
import { replaceFile } from "../../durable-file.js";
import { removePlaceholders, tryLockSandbox } from "./sandbox-lock.js";
import { type Ending, type Job, SPOOL } from "./spool.js";
import { watchForKeyWait } from "./unattended.js";

const KILL_GRACE_MS = 1000;
/** How long output may trickle in after the command exits, if something in the background keeps the pipe open. */
const DRAIN_MS = 150;
const TURN_POLL_MS = 20;
/** A cut is moved to the end of a word within this, so that it splits no character and no key. */
const CUT_SLACK_BYTES = 512;

const file = (name: keyof typeof SPOOL): string => join(process.argv[2] as string, SPOOL[name]);

/** Keeps the head on disk and the tail in memory, so that endless output fills neither. */
class Output {
  readonly #fd = openSync(file("output"), "w", 0o600);
  #room: number;
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #dropped = 0;

  constructor(private readonly halfBytes: number) {
    this.#room = halfBytes;
  }

  add(chunk: Buffer): void {
    const head =
      chunk.length <= this.#room ? chunk : chunk.subarray(0, this.#room && wordEnd(chunk, this.#room));
    this.#room = head === chunk ? this.#room - head.length : 0;
    if (head.length > 0) writeSync(this.#fd, head);
    if (head === chunk) return;
    this.#tail.push(chunk.subarray(head.length));
    this.#tailBytes += chunk.length - head.length;
    if (this.#tailBytes > 4 * this.halfBytes) this.#trim();
  }

  close(): void {
    if (this.#tailBytes > this.halfBytes) this.#trim();
    if (this.#dropped > 0) writeSync(this.#fd, `\n[${this.#dropped} bytes of output were not kept.]\n`);
    writeFileSync(this.#fd, Buffer.concat(this.#tail));
    fsyncSync(this.#fd);
  }

  #trim(): void {
    const all = Buffer.concat(this.#tail);
    const cut = wordEnd(all, all.length - this.halfBytes);
    this.#dropped += cut;
    this.#tail = [all.subarray(cut)];
    this.#tailBytes = all.length - cut;
  }
}

function wordEnd(bytes: Buffer, from: number): number {
  const space = bytes.subarray(from, from + CUT_SLACK_BYTES).findIndex((byte) => byte <= 0x20);
  return from + Math.max(0, space);
}

function run(job: Job): void {
  const output = new Output(job.keptBytes / 2);
  // Node's pipes are sockets, on which `echo > /dev/stderr` fails.
  execFileSync("mkfifo", [file("pipe")], { env: { PATH: `${process.env.PATH}:/usr/bin:/bin` } });
  const readEnd = openSync(file("pipe"), constants.O_RDONLY | constants.O_NONBLOCK);
  const writeEnd = openSync(file("pipe"), "w");
  const [program, ...args] = job.argv;
  const child = spawn(program, args, { cwd: job.cwd, detached: true, stdio: ["ignore", writeEnd, writeEnd] });
  closeSync(writeEnd);
  const pipe = new Socket({ fd: readEnd, readable: true, writable: false }).on("data", (chunk) =>
    output.add(chunk),
  );

  let killed: Ending["killed"];
  const signalGroup = (signal: NodeJS.Signals): void => {
    try {
      if (child.pid) process.kill(-child.pid, signal);
    } catch {
      // The group is gone already.
    }
  };
  const kill = (why: Ending["killed"]): void => {
    if (child.exitCode !== null || child.signalCode !== null) return;
    killed ??= why;
    signalGroup("SIGTERM");
    setTimeout(() => signalGroup("SIGKILL"), KILL_GRACE_MS);
  };
  pipe.on(
    "data",
    watchForKeyWait(() => kill("terminal")),
  );
  const finish = (ending: Ending): void => {
    if (killed) signalGroup("SIGKILL");
    // A server left in the background would die of a broken pipe at its next line.
    else if (!pipe.readableEnded)
      spawn("cat", { cwd: "/", detached: true, stdio: [readEnd, "ignore", "ignore"] });
    output.close();
    removePlaceholders(job);
    end({ ...ending, killed });
  };

  process.on("SIGTERM", () => kill("stop"));
  process.on("uncaughtException", () => {
    signalGroup("SIGKILL");
    process.exit(1);
  });
  setTimeout(() => kill("timeout"), job.timeoutSeconds * 1000);
  child.on("error", (error) => end({ exitCode: null, signal: null, error: error.message }));
  child.on("exit", (exitCode, signal) => {
    const done = (): void => finish({ exitCode, signal });
    if (pipe.readableEnded) done();
    pipe.on("end", done);
    setTimeout(() => setImmediate(done), DRAIN_MS);
  });
}

/** The lock goes with this process. */
async function awaitTurn({ cwd }: Job): Promise<void> {
  const stop = (): never => end({ exitCode: null, signal: null, killed: "stop" });
  process.on("SIGTERM", stop);
  while (!tryLockSandbox(cwd)) await sleep(TURN_POLL_MS);
  process.off("SIGTERM", stop);
}

function end(ending: Ending): never {
  replaceFile(file("ending"), JSON.stringify(ending), { mode: 0o600 });
  process.exit(0);
}

// A stop that comes before the command has started is handled once it has.
process.on("SIGTERM", () => {});
waitForLockSync(openSync(file("lock"), "a", 0o600));
// This throws if another wrapper, or a cancel, got there first.
writeFileSync(file("claim"), String(process.pid), { flag: "wx" });
try {
  const job = JSON.parse(readFileSync(file("job"), "utf8")) as Job;
  if (job.placeholders) await awaitTurn(job);
  run(job);
} catch (error) {
  end({ exitCode: null, signal: null, error: (error as Error).message });
}
