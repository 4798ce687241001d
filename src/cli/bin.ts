#!/usr/bin/env node
import { loadChunk, saveCache } from "./code-cache.js";

// A reader that has seen enough, such as `head`, is no error. A run goes on without its audience.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const { main } = loadChunk<typeof import("./program.js")>("./program.cjs");
const code = await main(process.argv.slice(2));
saveCache();
// A module of tools may keep sockets open, so the process is ended, once its output is out.
process.stderr.write("", () => process.stdout.write("", () => process.exit(code)));
