/** LangGraph on SQLite: a model node and a tool node. Neither setting syncs its commits. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import {
  DeltaValue,
  END,
  MessagesValue,
  messagesDeltaReducer,
  START,
  StateGraph,
  StateSchema,
} from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { z } from "zod";
import { callOf, expectSteps, fetchPage, TASK } from "../workload.mjs";

const CHANNELS = {
  default: MessagesValue,
  // MessagesDeltaValue, with the rare snapshots that suit a long run.
  delta: new DeltaValue(
    z.custom().default(() => []),
    { inputSchema: z.custom(), reducer: messagesDeltaReducer, snapshotFrequency: 1000 },
  ),
};

export async function open(folder, steps, setting) {
  mkdirSync(folder, { recursive: true });
  const checkpointer = SqliteSaver.fromConnString(join(folder, "checkpoints.db"));
  const graph = new StateGraph(new StateSchema({ messages: CHANNELS[setting] }))
    .addNode("model", ({ messages }) => {
      const step = (messages.length - 1) / 2;
      const { name, arguments: args } = callOf(step);
      const reply = step < steps ? { content: "", tool_calls: [{ id: `call${step}`, name, args }] } : "Done.";
      return { messages: [new AIMessage(reply)] };
    })
    .addNode("tool", ({ messages }) => ({
      messages: [new ToolMessage({ content: fetchPage(), tool_call_id: messages.at(-1).tool_calls[0].id })],
    }))
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls.length > 0 ? "tool" : END))
    .addEdge("tool", "model")
    .compile({ checkpointer });
  const thread = (id) => ({ configurable: { thread_id: id }, recursionLimit: 2 * steps + 10 });
  const check = ({ messages }) => expectSteps(messages.length / 2 - 1, steps);
  await graph.getState(thread("none"));

  return {
    run: async (id) => check(await graph.invoke({ messages: [new HumanMessage(TASK)] }, thread(id))),
    load: async (id) => check((await graph.getState(thread(id))).values),
    close: () => checkpointer.db.close(),
  };
}
