import type { Command } from "commander";

export function addSessionCommands(_program: Command): void {}
