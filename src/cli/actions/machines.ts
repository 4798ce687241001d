import { CHART_FORMATS, chartDefinitions, chartGraph } from "../../engine/index.js";
import { RefoldError } from "../../errors.js";
import type { GlobalFlags } from "../flags.js";
import { print, printJson, printRaw, table } from "../terminal.js";

export async function list({ json }: GlobalFlags): Promise<void> {
  const machines = chartDefinitions()
    .map(chartGraph)
    .map(({ id, states, transitions }) => ({
      name: id,
      states: states.length,
      transitions: transitions.length,
      children: [...new Set(states.flatMap(({ meta }) => meta.child ?? []))],
    }));
  const rows = machines.map((machine) => Object.values(machine).map(String));
  await (json ? printJson(machines) : print(table([["NAME", "STATES", "TRANSITIONS", "CHILDREN"], ...rows])));
}

export async function exportMachine(
  { json, format = json ? "json" : "stately" }: GlobalFlags & { format?: keyof typeof CHART_FORMATS },
  name: string,
): Promise<void> {
  const definitions = chartDefinitions();
  const definition = definitions.find(({ id }) => id === name);
  if (!definition) {
    const names = definitions.map(({ id }) => id).join(", ");
    throw new RefoldError("invalid_input", `There is no machine named "${name}". Choose one of: ${names}.`);
  }
  const text = CHART_FORMATS[format](definition);
  await (json && format !== "json" ? printJson({ name, format, text }) : printRaw(text));
}
