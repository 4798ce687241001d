import type { Command } from "commander";
import { amount, lazily, seconds, wholeNumber } from "../flags.js";

export function addMcpCommands(program: Command): void {
  program
    .command("mcp")
    .description("serve tasks and skills to an MCP client, over stdio")
    .option("--workspace <folder>", "where the tools work (default: the current folder)")
    .option("--skills <folders...>", "folders of skills (default: .agents/skills and .claude/skills)")
    .option("--agent <id>", "an agent from the config")
    .option("--model <name>", "the model of new runs (REFOLD_MODEL)")
    .option("--base-url <url>", "an OpenAI-compatible server (OPENAI_BASE_URL)")
    .option("--allow-model-override", "let callers choose the model")
    .option("--max-iterations <steps>", "steps in one phase; a caller can only raise it", wholeNumber)
    .option("--timeout <time>", "end each run after this much driven time", seconds)
    .option("--token-budget <tokens>", "each run waits once it has used this many tokens", wholeNumber)
    .option("--max-cost <amount>", "each run waits at this cost", amount)
    .option("--sandbox", "run commands under bubblewrap, or refuse")
    .option("-y, --yes", "approve every tool call")
    .action(lazily(async () => (await import("../actions/mcp.js")).mcp));
}
