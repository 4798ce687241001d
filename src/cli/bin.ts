#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { main } from "./program.js";

// V8 would optimise much of PostgreSQL's start-up code, which runs once. This leaves that to code that stays hot.
setFlagsFromString("--wasm-tiering-budget=100000000");

// A reader that has seen enough, such as `head`, is no error. A run goes on without its audience.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const code = await main(process.argv.slice(2));
// A module of tools may keep sockets open, so the process is ended, once its output is out.
process.stderr.write("", () => process.stdout.write("", () => process.exit(code)));
