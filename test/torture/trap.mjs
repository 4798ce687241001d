/**
 * Loaded before the built binary. It notes each commit as it is acknowledged, and sends the process
 * SIGKILL at a chosen file operation within a chosen moment, which no timer outside could hit.
 */
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const { moment, operations, notes, boot } = JSON.parse(process.env.TORTURE_TRAP);
const { openSync, writeSync, readFileSync } = fs;
const notesFd = openSync(notes, "a");
const note = (entry) => writeSync(notesFd, `${JSON.stringify(entry)}\n`);

let left = Number.POSITIVE_INFINITY;
let isInside = false;
let hasStepped = false;

function enter(now) {
  if (now === moment && !isInside) [isInside, left] = [true, operations];
}

/** The moment is about to end, so this is the last chance. */
function leave(now) {
  if (now === moment && isInside) die();
}

function die() {
  note({ killedIn: moment });
  process.kill(process.pid, "SIGKILL");
}

/** The state in PostgreSQL's control file is 1 after a clean shutdown. */
const needsRecovery = (pidFile) =>
  readFileSync(pidFile.replace("postmaster.pid", "global/pg_control")).readInt32LE(16) !== 1;

function before(name, path) {
  // A store's creation lasts until it has its schema file.
  if (path.endsWith("/store/holds") && !fs.existsSync(path.replace(/holds$/, "schema")))
    enter("first creation");
  if (path.endsWith("/store/.refold-schema.tmp") && name === "renameSync") leave("first creation");
  if (path.endsWith("/postmaster.pid") && name === "writeFileSync" && needsRecovery(path)) enter("recovery");
  if (path.endsWith("/replorigin_checkpoint.tmp") && name === "writeFileSync") {
    leave("recovery");
    enter("checkpoint after recovery");
    if (hasStepped) enter("checkpoint in mid-run");
  }
  if (path.endsWith("/pg_control") && name === "fdatasyncSync" && moment.startsWith("checkpoint"))
    leave(moment);
  if (left-- <= 0) die();
  if (path.endsWith("/ledger") && name === "writeFileSync") enter("just after a side effect");
}

const paths = new Map();
fs.openSync = (path, ...rest) => {
  const fd = openSync(path, ...rest);
  paths.set(fd, String(path));
  return fd;
};
// The machine starts again after a power cut.
fs.readFileSync = (path, ...rest) =>
  boot !== undefined && String(path).endsWith("/boot_id") ? `boot ${boot}` : readFileSync(path, ...rest);
const CHANGES = [
  "writeFile",
  "write",
  "fsync",
  "fdatasync",
  "rename",
  "unlink",
  "rm",
  "rmdir",
  "mkdir",
  "chmod",
];
for (const [module, name] of CHANGES.flatMap((name) => [
  [fs, `${name}Sync`],
  [fs.promises, name],
])) {
  const original = module[name];
  if (!original) continue;
  module[name] = (target, ...rest) => {
    before(name, paths.get(target) ?? String(target));
    return original(target, ...rest);
  };
}
const { spawn } = childProcess;
childProcess.spawn = (...args) => {
  const child = spawn(...args);
  enter("while a command runs");
  leave("while a command runs");
  return child;
};
syncBuiltinESMExports();

const { loadChunk } = await import("../../dist/bin/code-cache.js");
const { Store } = loadChunk("./store.cjs");
const { append } = Store.prototype;
Store.prototype.append = async function (commit) {
  const has = (type) => commit.events.some((event) => event.type === type);
  if (has("workspace.restored")) {
    enter("cleanup");
    leave("cleanup");
  }
  if (commit.also.some(({ text }) => text.startsWith("INSERT INTO checkpoints")))
    enter("saving of a run's fold");
  if (has("tool.started") || has("actor.started")) enter("commit or call");
  hasStepped ||= has("model.replied");

  await append.call(this, commit);

  const last = commit.events.at(-1);
  if (last) note({ stream: last.stream, seq: last.seq, hash: last.hash });
  leave("saving of a run's fold");
  for (const { type, data } of commit.events) {
    if (type === "tool.finished" && data.includes('"exitCode"')) enter("just after a command's result");
    leave("just after a command's result");
  }
  if (last?.state.includes('"run":"cleanup"')) enter("cleanup");
};
