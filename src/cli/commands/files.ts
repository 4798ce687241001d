import type { Command } from "commander";

export function addFileCommands(_program: Command): void {}
