// An MCP server with the tools that its argument lists. A call can ask it to die, hang, introduce itself, add tools or give a certain reply.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const withSchema = (tool) => ({ inputSchema: { type: "object" }, ...tool });
const tools = JSON.parse(process.argv[2]).map(withSchema);
const PAGE = 25;

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    result: {
      protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "odd", version: "1" },
      instructions: process.env.INSTRUCTIONS,
    },
  }),
  "tools/list": ({ cursor = "0" } = {}) => {
    const end = Number(cursor) + PAGE;
    return {
      result: { tools: tools.slice(end - PAGE, end), ...(end < tools.length && { nextCursor: `${end}` }) },
    };
  },
  "tools/call": ({ name, arguments: { log, act, reply, add } }) => {
    if (log) appendFileSync(log, `${name}\n`);
    if (add) {
      tools.unshift(...add.map(withSchema));
      console.log(JSON.stringify({ jsonrpc: "2.0", method: "notifications/tools/list_changed" }));
    }
    if (act === "die") process.exit(1);
    if (act === "hang") return undefined;
    const text =
      act === "introduce" ? JSON.stringify({ pid: process.pid, team: process.env.TEAM }) : `${name} ran`;
    return reply ?? { result: { content: [{ type: "text", text }] } };
  },
};

console.log("A banner, which is no message.");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const answer = METHODS[method]?.(params);
  if (answer) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
