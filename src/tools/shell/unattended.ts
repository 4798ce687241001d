/** No person is at a command's terminal, and there is none. These keep a command from waiting for one. */

/** It succeeds, so that `git rebase --continue` goes on with the message that it has. */
const NO_EDITOR = "echo There is no editor, so this file is unchanged:";
/** These name an editor, a pager or the user's own terminal, and would overrule what is set here. */
const ATTENDED =
  /^(VISUAL|GPG_TTY|(GIT_SEQUENCE_|GH_|KUBE_|SUDO_|SVN_|HG)EDITOR|(GH_|AWS_|SYSTEMD_|PSQL_|MAN)PAGER)$/;

/** The environment of a command. Helpers that answer by themselves, such as `GIT_ASKPASS`, stay. */
export function unattended(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    // With no terminal, these programs would ask in a window.
    SSH_ASKPASS_REQUIRE: "never",
    GCM_INTERACTIVE: "never",
    DEBIAN_FRONTEND: "noninteractive",
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !ATTENDED.test(name))),
    EDITOR: NO_EDITOR,
    GIT_EDITOR: NO_EDITOR,
    PAGER: "cat",
    GIT_PAGER: "cat",
    GIT_TERMINAL_PROMPT: "0",
  };
}

const ESC = "\u001b";
/** The switch to and from the alternate screen. Where `TERM` has none, Vim's own warning stands for it. */
const FULL_SCREEN = new RegExp(`${ESC}\\[\\?(?:1049|1047|47)[hl]|Input is not from a terminal`, "g");
const ENDS_IN_ESCAPE = new RegExp(`${ESC}[[(][\\d;?>]*[A-Za-z]$`);
const OVERLAP_CHARS = 32;
const KEY_WAIT_MS = 5000;

/** Takes a command's output, and calls `onWaiting` once a program has drawn a full screen and then fallen silent. */
export function watchForKeyWait(onWaiting: () => void): (chunk: Buffer) => void {
  let isFullScreen = false;
  let tail = "";
  let timer: NodeJS.Timeout | undefined;
  return (chunk) => {
    const text = tail + chunk.toString("latin1");
    tail = text.slice(-OVERLAP_CHARS);
    const last = text.match(FULL_SCREEN)?.at(-1);
    if (last) isFullScreen = !(last.startsWith(ESC) && last.endsWith("l"));
    clearTimeout(timer);
    if (isFullScreen && ENDS_IN_ESCAPE.test(tail)) timer = setTimeout(onWaiting, KEY_WAIT_MS);
  };
}
