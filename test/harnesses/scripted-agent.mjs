// An ACP agent that answers with all that it was asked. Its argument has its capabilities and its response.
import { createInterface } from "node:readline";

const { can = {}, response = {}, forgets } = JSON.parse(process.argv[2]);
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const select = (id, category, ...values) => ({
  id,
  category,
  name: id,
  type: "select",
  currentValue: values[0],
  options: values.map((value) => ({ value, name: value })),
});
const configOptions = [
  select("engine", "model", "small", "large"),
  select("effort", "thought_level", "low", "high"),
];
const asked = [];

const METHODS = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: can }),
  "session/new": () => ({ sessionId: "theirs", configOptions }),
  "session/resume": () => !forgets && { configOptions },
  "session/load": () => ({ configOptions }),
  "session/set_config_option": ({ configId, value }) =>
    configOptions.some(
      ({ id, options }) => id === configId && options.some((one) => one.value === value),
    ) && { configOptions },
  "session/prompt": ({ sessionId }) => {
    const content = { type: "text", text: JSON.stringify(asked.slice(1)) };
    send({
      method: "session/update",
      params: { sessionId, update: { sessionUpdate: "agent_message_chunk", content } },
    });
    return { stopReason: "end_turn", ...response };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  asked.push({ method, ...params });
  const result = METHODS[method](params);
  send(result ? { id, result } : { id, error: { code: -32602, message: "Unknown." } });
}
