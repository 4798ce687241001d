/** The model of a torture run. Every call carries a token that no other has, so a repeat shows in the ledger. */
export const USERS_FILES = Object.fromEntries(
  Array.from({ length: 8 }, (_, index) => [`own/${index}.txt`, `own ${index}\n`]),
);

/** Snapshots do not look into `ignored`, and what a command writes there must last too. */
export const OTHER_FILES = { ".gitignore": "ignored\n", "ignored/old.txt": "old\n" };

/** What a command with this token writes in phase 2. */
export const filesOfCommand = (id) => [`made/${id}/new.txt`, `ignored/${id}.txt`];

const call = (name, input) => ({ name, arguments: input });

/** `now` says what the round is after: its `stage`, and the `moment` of the next kill. */
export function tortureScript(now, random) {
  let tokens = 0;
  const token = () => `t${tokens++}`;
  const write = (path) => call("write_file", { path, content: `${token()}\n` });
  const shell = () => {
    const id = token();
    // A cleanup keeps what a command wrote during a crash, so those of phase 1 write no files.
    const writes =
      now.stage === "phase2" ? `mkdir -p made/${id}; tee ${filesOfCommand(id).join(" ")}` : "cat";
    return call("shell", { command: `echo ${id} >> ../../ledger; echo ${id} | { ${writes}; }` });
  };
  const anyCall = () => {
    const roll = random();
    if (roll < 0.15) return shell();
    if (roll < 0.3) return write(`${now.stage}/${token()}.txt`);
    return call(roll < 0.7 ? "charge" : "upsert", { token: token(), slow: true });
  };
  const many = (length, make) => ({ toolCalls: Array.from({ length }, make) });

  return ({ purpose, step, messages }) => {
    if (purpose === "select") return { toolCalls: [call("select_skills", { skills: ["ledger"], plan: "" })] };
    if (purpose !== "step") return { text: "It has kept the ledger so far." };
    now.onStep?.();
    if (now.stage === "end") return { text: "Done. <COMPLETE>" };
    // Work for the cleanup: files to put back, and files to remove.
    if (now.stage !== "phase2" && step === 0 && !JSON.stringify(messages).includes("ledger so far")) {
      return {
        toolCalls: Object.keys(USERS_FILES).flatMap((path) => [write(path), write(`phase1/${path}`)]),
      };
    }
    // The same call with the same result, over and over, is what ends phase 1.
    if (now.stage === "cleanup") return many(21, () => call("read_file", { path: "own/0.txt" }));
    if (/command/.test(now.moment)) return many(1, shell);
    if (now.moment === "checkpoint in mid-run") return many(1, () => call("noise", { token: token() }));
    if (now.moment === "saving of a run's fold") return many(30, () => call("charge", { token: token() }));
    return many(1 + Math.floor(random() * 3), anyCall);
  };
}
