import type { Command } from "commander";
import { lazily } from "../flags.js";

export function addAcpCommands(program: Command): void {
  program
    .command("acp")
    .description("be an ACP agent for an editor, on stdin and stdout")
    .option("--model <name>", "the model (REFOLD_MODEL)")
    .option("--base-url <url>", "an OpenAI-compatible server (OPENAI_BASE_URL)")
    .option("--agent <id>", "an agent from the config")
    .option("--sandbox", "run commands under bubblewrap, or refuse")
    .option("-y, --yes", "approve every tool call")
    .action(lazily(async () => (await import("../actions/acp.js")).acp));
}
