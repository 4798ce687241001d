import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BIN, project, projectInProcess } from "../support/cli.js";
import { call, calls, done, toolResults } from "../support/engine.js";
import { until } from "../support/files.js";
import { byStep, delta, sse } from "../support/model-server.js";
import { select, skillFile } from "../support/skills.js";
import { lacksTmux, terminal } from "../support/terminal.js";

const REFOLD = `'${process.execPath}' '${BIN}'`;
const shell = (command) => call("shell", { command });
/** Runs until the test writes the file `go` beside the workspace. */
const HELD = "echo held-$((1+1)); until [ -e ../go ]; do sleep 0.05; done";
/** A question that takes Enter. */
const asks = (text) => new RegExp(`${text}.*Enter choose`, "s");
const said = ({ messages }) =>
  messages
    .filter(({ role }) => role === "user")
    .map(({ content }) => content)
    .join("\n");

/** Plays the replies for the latest message that is a key of `turns`. */
const byTurn = (turns) => (asked) => {
  const keyOf = ({ role, content }) =>
    role === "user" && Object.keys(turns).find((key) => content.split("\n").includes(key));
  const since = asked.messages.slice(asked.messages.findLastIndex(keyOf));
  const reply = turns[keyOf(since[0])]?.[since.filter(({ role }) => role === "assistant").length];
  return typeof reply === "function" ? reply(asked) : (reply ?? { text: "Unscripted." });
};

async function onTerminal(args, options, size) {
  const made = await projectInProcess(options);
  const engine = await made.host({
    model: "test-model",
    baseUrl: made.server.baseUrl,
    workspace: made.workspace,
  });
  const open = (words) => terminal(made, `${REFOLD} ${words}`, size);
  const file = (path) => readFileSync(join(made.workspace, path), "utf8");
  return {
    ...made,
    engine,
    open,
    file,
    go: () => writeFileSync(join(made.root, "go"), ""),
    ...(args && open(args)),
  };
}

describe.skipIf(lacksTmux)("a run on a terminal (tmux)", () => {
  test("with --json, streams its text in plain lines, and says when text is withdrawn", async () => {
    let drop = null;
    const script = ({ count, response }) => {
      if (count > 0) return done("A whole thought.");
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(sse(delta({ content: "Half a thought" })));
      drop = () => response.destroy();
    };
    const { seen } = await onTerminal("run Muse --json --no-analyze", { script });
    await seen(/Step 1\nHalf a thought/);
    drop();
    await seen(/withdrawn.*Model failed.*Step 1\nA whole thought\.\n.*"status": ?"success".*exit 0/s);
  });

  test("shows output's end, diffs, the answer once as Markdown, and the changed files, at 50 columns", async () => {
    const hostile = "\u001b]2;hijacked\u0007\u001b[2J";
    const { seen, screen, tmux } = await onTerminal(
      "run Mend --id r -y --no-analyze",
      {
        files: {
          "sum.js": "one\ntwo\nthree\nfour\n",
          "test.sh": `seq 30; printf '\\033[31mFAIL\\033[0m sums\\033]2;hijacked\\007\\n'; exit 3`,
          ".agents/skills/mend/SKILL.md": skillFile("mend"),
        },
        script: (asked) =>
          asked.purpose === "select"
            ? select("mend")
            : byStep(
                shell("sh test.sh"),
                call("edit_file", { path: "sum.js", old: "three", new: `3${hostile}` }),
                done(
                  `# Mended\n\nIt was **one** line.${hostile}\n\n\`\`\`js\na\n\nb\n\`\`\`\n\n* see [docs](http://docs.invalid)`,
                ),
              )(asked),
      },
      { columns: 50, rows: 20 },
    );
    await seen(/exit 0/);

    const shown = screen();
    expect(shown).toMatch(/^• Using the skill mend\./);
    expect(shown).toMatch(
      /✗ Run sh test\.sh \(exit code 3.*\n {2}│ … 19 earlier lines\n {2}│ 20\n(.*\n){10} {2}│ FAIL sums\n/,
    );
    expect(screen("-e")).toContain("\u001b[31mFAIL");
    expect(shown).toContain(
      "✓ Edit sum.js +1 -1\n  2   two\n  3 - three\n  3 + 3\\u001b]2;hijacked\\u0007\\u001b[2J\n  4   four\n",
    );
    expect(shown).toMatch(
      /\nMended\n\nIt was one line\.\\u001b.*\n\n```js\na\n\nb\n```\n\n- see docs \(http:\/\/docs\.invalid\)\n/s,
    );
    expect(shown.match(/Mended/g)).toHaveLength(1);
    expect(shown).toMatch(
      /Changed 1 file:\n {2}sum\.js \+1 -1\n.*refold diff r\n.*refold revert r\n\nDone · /,
    );
    expect(shown).not.toMatch(/COMPLETE|phase|Step \d|─/i);
    expect(tmux("display", "-p", "#{pane_title}")).not.toContain("hijacked");
  });

  test("typing steers it, a paste is one message, nothing reaches the shell, and Ctrl-C leaves it resumable", async () => {
    const made = await onTerminal(null, { script: byStep(shell(HELD), done("Steered.")) });
    const { type, paste, seen, screen } = terminal(
      made,
      `${REFOLD} run Wait --id r -y --no-analyze; echo code $?; cat`,
    );
    await seen(/│ held-2/);
    paste("one\ntwo\nthree", "-p");
    await seen(/three\n─/);
    type("Enter");
    await seen(/› one\n {2}two\n {2}three\n\n.*│ held-2/s);
    paste("four\nfive");
    await seen(/five\n─/);
    type("Enter");
    await seen(/› four\n {2}five\n\n.*│ held-2/s);
    type("a draft");
    await seen(/› a draft/);
    type("C-c");
    await seen(/Paused by .*refold resume r\nNot sent: a draft\ncode 130\n/s);
    type("cooked", "Enter");
    await seen(/code 130\ncooked\ncooked\n/);
    expect(screen()).not.toContain("Message from");

    // With stdout in a file, the answer goes there as it is, and only there.
    const resumed = made.open("resume r > ../answer");
    await resumed.seen(/Done · .*exit 0/s);
    expect([made.file("../answer"), resumed.screen().includes("Steered.")]).toEqual(["Steered.\n", false]);
    expect(said(made.server.requests.at(-1))).toMatch(/one\ntwo\nthree.*four\nfive/s);
  });

  test("approval offers once, commands like this one, every command, and no with a reason", async () => {
    const { type, seen, screen, server, engine, go, file } = await onTerminal(
      "run Note --id r --no-analyze",
      {
        files: { "note.sh": "echo $1 >> log" },
        script: byStep(
          shell(HELD),
          shell("echo refused >> log"),
          calls(shell("sh note.sh a"), shell("sh note.sh b")),
          shell("sh note.sh c"),
          shell("sh note.sh d; echo chained >> log"),
          shell("rm note.sh"),
          shell("echo unasked >> log"),
          done("All noted."),
        ),
      },
    );
    await seen(asks("\\$ echo held"));
    type("Enter");
    // A message that was begun before the question came is no answer to it.
    await seen(/│ held-2/);
    type("be brief");
    await seen(/› be brief/);
    go();
    await seen(/\$ echo refused.*Send or erase/s);
    type("Enter");
    await seen(asks("› be brief.*\\$ echo refused"));
    type("Up", "Enter");
    await seen(/Why not\?/);
    type("Not that one", "Enter");
    await seen(asks("not allowed: Not that one.*always allow sh note\\.sh … in this run"));
    type("Down", "Enter");
    await seen(asks("\\$ sh note\\.sh d;.*this exact command"));
    await engine.deny("r");
    await seen(asks("Someone else decided first.*\\$ rm note"));
    expect(screen()).not.toContain("always allow");
    type("Down", "Enter");
    await seen(/All noted\..*exit 0/s);

    expect(file("log")).toBe("a\nb\nc\nunasked\n");
    expect(toolResults(server.requests.at(-1))[1]).toContain("Not that one");
    expect(said(server.requests.at(-1))).toContain("be brief");
  });

  test("questions and spent steps are put to the person", async () => {
    const { type, seen, server } = await onTerminal("run Delete --max-iterations 2", {
      script: byStep(
        call("ask_user", { question: "Which files?", choices: ["The logs", "All of them"] }),
        call("ask_user", { question: "How old?" }),
        done("Deleted."),
      ),
    });
    await seen(asks("Which files\\?.*The logs.*All of them"));
    type("Enter");
    await seen(/How old\?.*Type an answer/s);
    type("A year", "Enter");
    await seen(asks("not done after 2 steps.*go on.*start afresh.*stop"));
    type("Enter");
    await seen(/Deleted\.\n\nDone.*\nexit 0/);

    expect(toolResults(server.requests.at(-1))).toEqual(["The logs", "A year"]);
    // Nothing was changed, so there was no analysis.
    expect(server.requests).toHaveLength(3);
  });

  test("whatever the process drives is shown: an earlier run of the session, and a sub-agent", async () => {
    const { engine, open } = await onTerminal(null, {
      script: byTurn({
        Earlier: [shell("echo from-earlier"), done("Earlier is done.")],
        Lead: [call("spawn_agent", { task: "Help", label: "scout" }), done("Led."), done("Led.")],
        Help: [shell("echo from-child"), done("Helped.")],
      }),
    });
    await engine.start({ id: "old", task: "Earlier", sessionKey: "s", yes: true, detach: true });
    const { seen, type } = open("run Lead --session s --no-analyze");
    await seen(/┃ Also running old: Earlier\n.*┃ +│ from-earlier\n.*┃ Earlier is done\./s);
    await seen(asks("May a sub-agent run this command"));
    type("Enter");
    await seen(/┃ Sub-agent: scout\n.*┃ +│ from-child\n.*┃ Helped\..*\nLed\..*exit 0/s);
  });

  test("a machine's agent is shown at work, and asks for approval", async () => {
    const from = (path) => JSON.stringify(join(import.meta.dirname, "../..", path));
    const machine = `import { fromAgent } from ${from("dist/src/index.js")};
      import { createMachine } from ${from("node_modules/xstate/dist/xstate.cjs.mjs")};
      export default createMachine({ id: "m", initial: "working", states: {
        working: { invoke: { src: fromAgent(), input: { task: "Help" }, onDone: "done" } }, done: { type: "final" } } });`;
    const { seen, type, screen } = await onTerminal("run --machine m.mjs --workspace .", {
      files: { "m.mjs": machine },
      script: byStep(shell("echo from-agent"), done("Helped.")),
    });
    await seen(asks("\\$ echo from-agent"));
    type("Enter");
    await seen(/┃ +│ from-agent\n.*┃ Helped\..*exit 0/s);
    expect(screen()).not.toContain("cannot be shown");
  });
});

describe.skipIf(lacksTmux)("a chat (tmux)", () => {
  test("Esc and Ctrl-C stop the turn, and the next message replaces that work, also after a crash", async () => {
    const streaming = ({ response }) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(sse(delta({ content: "Half a thought " })));
    };
    const { type, seen, engine, server, open, workspace } = await onTerminal("chat", {
      script: byTurn({
        Wait: [shell(`${HELD}; touch late`)],
        Muse: [streaming],
        Instead: [{ text: "Replaced." }],
      }),
    });
    await seen(/test-model · \/help/);
    type("Wait", "Enter");
    await seen(asks("\\$ echo held"));
    type("Enter");
    await seen(/│ held-2/);
    type("Escape");
    await seen(/\(stopped.*Stopped · .*\/help for commands/s);
    type("Muse", "Enter");
    await seen(/Half a thought.*Writing/s);
    type("Shorter", "Enter");
    await seen(/Half a thought\n\n› Shorter\n\n.*Writing/);
    type("C-c");
    await seen(/Half a thought\n\n› Shorter\n\nStopped · .*\/help for commands/s);
    type("Wait", "Enter");
    await seen(asks("\\$ echo held"));
    type("Escape");
    await seen(/(Stopped · .*){3}\/help for commands/s);
    type("Instead", "Enter");
    await seen(/Replaced\.\n\nDone/);
    type("C-c");
    await seen(/Press Ctrl-C again/);
    type("C-d");
    await seen(/refold chat --session chat-\w+\nexit 0/);
    expect(server.requests).toHaveLength(4);

    const [{ key }] = await engine.sessions.list();
    await engine.start({ task: "Wait", sessionKey: key, yes: true, detach: true });
    const again = open("chat --continue");
    await again.seen(/› Instead\n\nReplaced\.\n\n"Wait" is not finished/);
    again.type("Up");
    await again.seen(/─\n› Instead/);
    again.type("Enter");
    await again.seen(/Replaced\.\n\nDone/);
    expect((await engine.list()).map(({ status }) => status).join()).toBe(
      "success,cancelled,success,cancelled,cancelled,cancelled",
    );
    expect([server.requests.length, existsSync(join(workspace, "late"))]).toEqual([5, false]);
  });

  test("keeps its calls, skills and approvals from turn to turn, and has its commands", async () => {
    const turns = byTurn({
      "Tidy up": [shell("sh write.sh first"), { text: "Tidied." }],
      Again: [shell("sh write.sh second"), { text: "Once more." }],
      "Now the invoices": [{ text: "Billed." }],
      Hello: [{ text: "Hi." }],
    });
    const { type, seen, server, file } = await onTerminal("chat 'Tidy up'", {
      files: {
        "write.sh": "echo $1 > notes; echo wrote-$1",
        notes: "original\n",
        "refold.config.json": JSON.stringify({ prices: { "test-model": { input: 100, output: 1000 } } }),
        ".agents/skills/tidy/SKILL.md": skillFile("tidy"),
        ".agents/skills/invoice/SKILL.md": skillFile("invoice"),
      },
      script: (asked) => (asked.purpose === "select" ? select("tidy") : turns(asked)),
    });
    const selections = () => server.requests.filter(({ purpose }) => purpose === "select").length;
    const send = async (text, answer) => {
      type(text, "Enter");
      await seen(new RegExp(`${answer.source}.*\\/help for commands`, "s"));
    };
    await seen(asks("always allow sh write\\.sh … in this chat"));
    type("Down", "Enter");
    await seen(/Tidied\..*\/diff shows.*\/help for commands/s);
    await send("Again", /Once more\.\n\nChanged/);
    expect(toolResults(server.requests.at(-1)).join()).toMatch(/wrote-first.*wrote-second/s);
    expect([selections(), server.requests.at(-1).messages[0].content]).toEqual([
      1,
      expect.stringContaining("Steps of tidy."),
    ]);

    await send("/help", /\/undo +undo.*Ctrl-D +leave/);
    await send("/diff", /For "Tidy up"\nnotes \+1 -1\n {2}1 - original\n {2}1 \+ first\n\nFor "Again"/);
    await send("/undo", /Undid the changes for "Again"\.\nRestored notes\./);
    expect(file("notes")).toBe("first\n");
    await send("/cost", /test-model · 500 tokens in · 50 out · cost 0\.1000/);
    await send("/nonsense", /There is no command \/nonsense/);
    await send("/model other", /The model is now other/);
    await send("Now the invoices", /Billed\.\n\nDone/);
    expect([selections(), server.requests.at(-1).body.model]).toEqual([2, "other"]);
    expect(said(server.requests.at(-1))).toContain("The user has undone");
    await send("/undo", /Undid the changes for "Tidy up"/);
    expect(file("notes")).toBe("original\n");

    await send("/new", /This is a new chat/);
    await send("Hello", /Hi\.\n\nDone/);
    expect(said(server.requests.at(-1))).not.toContain("Tidy up");
    type("Up", "Up");
    await seen(/─\n› \/new/);
  });

  test("runs the user's own commands, attaches files, lists skills and compacts", async () => {
    let summaries = 0;
    const { type, paste, seen, server, file, workspace } = await onTerminal("chat", {
      files: {
        "src/total.js": "the-file-itself",
        ".env": "the-secret-itself",
        ".agents/skills/tidy/SKILL.md": skillFile("tidy"),
      },
      script({ purpose, count, body }) {
        if (purpose === "select") return select();
        if (body.tools) return { text: `Reply ${count}.` };
        // The first summary never comes.
        return ++summaries > 1 ? { text: "In short." } : undefined;
      },
    });
    const atRest = (pattern) => seen(new RegExp(`${pattern.source}.*\\/help for commands`, "s"));
    await atRest(/refold/);
    type("!echo sum-$((1+2)) | tee made; exit 4", "Enter");
    await atRest(/exit code 4\n.*sum-3/);
    type("!touch held; sleep 600", "Enter");
    await until(() => existsSync(join(workspace, "held")));
    type("Escape");
    await atRest(/was interrupted/);
    expect([file("made"), server.requests]).toEqual(["sum-3\n", []]);

    type("Explain @tot");
    await seen(/→ src\/total\.js/);
    type("Tab");
    await seen(/Explain @src\/total\.js/);
    // A paste opens no list of paths, which could take the Enter.
    paste("and @.env to @types/node.", "-p");
    await seen(/@types\/node\. *\n─+\n {2}test-model/);
    type("Enter");
    await atRest(/Attached src\/total\.js\.\nDid not attach \.env.*Reply 1\./);
    const heard = said(server.requests.at(-1));
    expect(heard).toMatch(/ran this command: echo.*sum-3.*Explain @src.*the-file-itself/s);
    expect(heard).not.toContain("the-secret-itself");

    type("/skills", "Enter");
    await atRest(/tidy {2}About tidy\./);
    type("/compact", "Enter");
    await until(() => summaries === 1);
    type("Escape");
    await atRest(/Stopped\. The conversation is as it was\./);
    type("/compact", "Enter");
    await atRest(/summary in place.*In short\./);
    expect(said(server.requests.at(-1))).toContain("Explain @src");
    type("Go on", "Enter");
    await atRest(/Go on.*Reply [45]\./);
    const last = JSON.stringify(server.requests.at(-1).messages);
    expect([last.includes("In short."), last.includes("the-file-itself")]).toEqual([true, false]);
  });
});

test("off a terminal, chat says what to use, and run's help is in groups", async () => {
  const { refold } = await projectInProcess();
  expect(await refold("chat")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("refold run --session"),
  });
  const { stdout } = await refold("run", "--help");
  expect(stdout).toMatch(
    /\nTask:\n.*--workspace.*\nModel:\n.*--model.*\nTools and approval:\n.*--yes.*\nLimits:\n/s,
  );
  for (const group of stdout.split("\n\n")) expect(group.match(/^ {2}-/gm)?.length ?? 0).toBeLessThan(13);
});

test("off a terminal, --ask-user makes the run wait, and `answer` goes on", async () => {
  const { refold, host } = await project({
    script: byStep(call("ask_user", { question: "Which files?", choices: ["The logs"] }), done("Deleted.")),
  });
  await host();
  const asked = await refold("run", "Delete", "--id", "a", "--ask-user");
  expect(asked.code).toBe(4);
  expect(asked.stderr).toContain("Waiting for an answer. Which files?\n  - The logs\n  refold answer a TEXT");
  expect(await refold("answer", "a", "The logs")).toMatchObject({ code: 0, stdout: "Deleted.\n" });
});
