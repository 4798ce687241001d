import { z } from "zod";
import { messageOf, RefoldError } from "../errors.js";
import { ok, parseInput, type Tool } from "./tool.js";

export const FINISH = "finish";

export function schemaFromJson(json: Record<string, unknown>): z.ZodType {
  try {
    return z.fromJSONSchema(json);
  } catch (error) {
    throw new RefoldError(
      "invalid_input",
      `The output schema is not a JSON Schema that refold can check: ${messageOf(error)}`,
    );
  }
}

/** A tool whose valid call delivers a value. Arguments are always an object, so any other value goes in `value`. */
export function finishTool(
  name: string,
  description: string,
  json: Record<string, unknown>,
  schema: z.ZodType,
): Tool {
  const wrapped = json.type !== "object";
  const { $defs, $schema: _dialect, ...inner } = json;
  const parameters = wrapped
    ? { type: "object", properties: { value: inner }, required: ["value"], $defs }
    : json;
  return {
    spec: { name, description, parameters },
    effect: "read",
    async check(input) {
      const value = await parseInput(schema, wrapped ? input.value : input);
      return { run: async () => ({ ...ok("Accepted."), value: value ?? null }) };
    },
  };
}
