import type { Command } from "commander";
import { lazily } from "../flags.js";

export function addDoctorCommands(program: Command): void {
  program
    .command("doctor")
    .description("check the store, rebuild its projections, and test the model")
    .option("--model <name>", "the model to test (REFOLD_MODEL)")
    .option("--base-url <url>", "an OpenAI-compatible server (OPENAI_BASE_URL)")
    .action(lazily(async () => (await import("../actions/doctor.js")).doctor));
}
