// The engine loads its MCP client on first use, which would take real time in the middle of a play.
import "../../src/tools/mcp/connection.js";
import type { Process } from "./process.js";
import { begin, MCP_PREFIX } from "./tools.js";
import type { World } from "./world.js";

const HINTS = { look: { readOnlyHint: true }, put: { idempotentHint: true }, pay: {} };
export const MCP_TOOLS = Object.keys(HINTS).map((name) => MCP_PREFIX + name);

/** Nothing is sent there: `mcpServer` stands in for `fetch`, since no seed decides a socket's timing. */
export function mcpServersFor({ world }: Process) {
  return world.usesMcp ? { desk: { url: "http://desk.invalid/mcp" } } : {};
}

/** A streamable HTTP server for the real client. It keeps the same ledger as the engine's own tools. */
export function mcpServer(world: World) {
  return async (_url, { method: verb, body }: RequestInit) => {
    if (verb !== "POST") return new Response(null, { status: 405 });
    const { id, method, params } = JSON.parse(body as string);
    const reply = (result) =>
      Response.json({ jsonrpc: "2.0", id, result }, { headers: { "mcp-session-id": "one" } });
    if (method === "initialize") {
      const serverInfo = { name: "desk", version: "1" };
      return reply({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
    }
    if (method === "tools/list") {
      const inputSchema = { type: "object" };
      return reply({
        tools: Object.entries(HINTS).map(([name, annotations]) => ({ name, annotations, inputSchema })),
      });
    }
    if (method !== "tools/call") return new Response(null, { status: 202 });

    const { token, words } = params.arguments;
    const isDue = (word: string) => words.includes(word) && world.count(`${token} ${word}`) === 0;
    // It has restarted, and forgotten the client's session.
    if (isDue("stale")) return new Response(null, { status: 404 });
    const isError = words.includes("fail");
    await carryOut(world, params.name, params.arguments, !isError);
    if (isDue("lost")) throw new TypeError("fetch failed", { cause: { code: "ECONNRESET" } });
    return reply({ isError, content: [{ type: "text", text: `Had ${token}.` }] });
  };
}

/** It goes on even if the client has stopped listening. */
function carryOut(world: World, tool: string, { token, words }, acts: boolean) {
  const callIn = ({ state }) => state.calls.open.find((call) => call.arguments.token === token);
  const { process, journal } = [...world.working].findLast(({ journal }) => callIn(journal));
  const work = async () => {
    const entry = await begin(process, callIn(journal).id, {
      run: journal.stream,
      tool,
      token,
      words,
      key: "",
    });
    entry.acted = acts;
    await world.reach(process, "after side effect");
  };
  return process.meanwhile(work);
}
