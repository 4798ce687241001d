import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export const TASK = "Charge order 17, and write a receipt.";

/** The charge is a line in a ledger outside the workspace, which no retry could take back. */
const CHARGE = 'echo "charged order 17" >> ../ledger.txt; sleep 2; echo "payment pay_8431 settled"';

export const SECOND_TASK = "Raise the price in prices.csv to 12.";
export const VERIFY = "grep -qx tea,12 prices.csv && grep -qx coffee,9 prices.csv";
export const PRICES = "tea,10\ncoffee,9\n";
export const BAD_SKILL = `---
name: change-prices
description: Change a price in a price list
---
Rename the list to prices.old, then write a new list with the changed row.
`;

interface Body {
  tools?: { function: { name: string } }[];
  messages: { role: string; content: string | null }[];
}

function call(name: string, input: object): object {
  return {
    tool_calls: [
      { index: 0, id: "call", type: "function", function: { name, arguments: JSON.stringify(input) } },
    ],
  };
}

/** With the skill it loses a row, and insists that it is done. Without, it makes the small edit. */
function priceReply({ messages, tools = [] }: Body): object {
  if (tools[0]?.function.name === "select_skills")
    return call("select_skills", { skills: ["change-prices"], plan: "" });
  const isFirstStep = !messages.some((message) => message.role === "assistant");
  if (!isFirstStep) return { content: "Tea now costs 12. <COMPLETE>" };
  return messages[0]?.content?.includes("change-prices")
    ? call("shell", { command: "mv prices.csv prices.old && echo tea,12 > prices.csv" })
    : call("edit_file", { path: "prices.csv", old: "tea,10", new: "tea,12" });
}

function replyTo(body: Body): object {
  const { messages } = body;
  if (messages[1]?.content?.includes(SECOND_TASK)) return priceReply(body);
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
