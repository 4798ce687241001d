import { answerOf } from "../../models/answer.js";
import type { EventLines } from "../events.js";
import { describeCall } from "../loop/describe.js";

export const modelLines: EventLines = {
  "turn.abandoned": ({ error }) => error.message,
  "model.requested": ({ model }) => model,
  "model.replied": ({ text, calls }) =>
    calls.map((call) => describeCall(call.name, call.arguments)).join("; ") || answerOf(text),
  "model.failed": ({ model, kind, message }) => `${model}: ${kind}: ${message}`,
  "model.switched": ({ model }) => model,
  "model.consulted": ({ purpose, model, error }) => `${purpose}, ${model} ${error ?? ""}`,
};
