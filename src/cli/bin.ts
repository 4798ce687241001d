#!/usr/bin/env node
import { main } from "./program.js";

// A reader that has seen enough, such as `head`, is no error. A run goes on without its audience.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const code = await main(process.argv.slice(2));
// A module of tools may keep sockets open, so the process is ended, once its output is out.
process.stderr.write("", () => process.stdout.write("", () => process.exit(code)));
