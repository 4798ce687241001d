import type { Command } from "commander";
import { lazily } from "../flags.js";

const actions = (): Promise<typeof import("../actions/sessions.js")> => import("../actions/sessions.js");

export function addSessionCommands(program: Command): void {
  const sessions = program.command("sessions").description("conversations that outlive their runs");
  sessions
    .command("list", { isDefault: true })
    .description("list sessions, the most recently used first")
    .action(lazily(async () => (await actions()).list));
  sessions
    .command("show <session>")
    .description("show a session, by its key or id")
    .action(lazily(async () => (await actions()).show));
  sessions
    .command("reset <session>")
    .description("forget its conversation and its pinned harness")
    .action(lazily(async () => (await actions()).reset));
  sessions
    .command("compact <session>")
    .description("put a summary in place of its conversation")
    .action(lazily(async () => (await actions()).compact));
}
