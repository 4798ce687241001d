import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export const TASK = "Charge order 17, and write a receipt.";

/** The charge is a line in a ledger outside the workspace, which no retry could take back. */
export const CHARGE = 'echo "charged order 17" >> ../ledger.txt; sleep 2; echo "payment pay_8431 settled"';

interface Body {
  messages: { role: string; content: string | null }[];
}

function call(name: string, input: object): object {
  return {
    tool_calls: [
      { index: 0, id: "call", type: "function", function: { name, arguments: JSON.stringify(input) } },
    ],
  };
}

function replyTo({ messages }: Body): object {
  const results = messages.filter((message) => message.role === "tool");
  // Taken from the real output, so the receipt shows that the output survived the kill.
  const payment = /pay_\d+/.exec(results[0]?.content ?? "")?.[0];
  if (results.length === 0) return call("shell", { command: CHARGE });
  if (results.length === 1)
    return call("write_file", { path: "receipt.txt", content: `Order 17: ${payment}\n` });
  return { content: `Order 17 is charged (${payment}), and the receipt is in receipt.txt. <COMPLETE>` };
}

/** The demo's model: a script behind an OpenAI-compatible endpoint on loopback. */
export async function serveScriptedModel(): Promise<{ server: Server; baseUrl: string }> {
  const server = createServer(async (request, response) => {
    const delta = replyTo((await json(request)) as Body);
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(
      `data: ${JSON.stringify({ choices: [{ delta, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`,
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1` };
}
