import { type ChartDefinition, type ChartTransition, chartGraph } from "./chart-graph.js";
import { CHARTS, definitionsOf } from "./charts.js";

/** Stands for the machine itself, as the source of the transitions that every state has. */
const ANY_STATE = "anyState";

/** The running machines, as the JSON that a run stores. */
export function chartDefinitions(): ChartDefinition[] {
  return definitionsOf(CHARTS).map(({ json }) => JSON.parse(json));
}

export const CHART_FORMATS = { stately: toStately, json: toJson, mermaid: toMermaid };

function toJson(definition: ChartDefinition): string {
  return JSON.stringify(definition, null, 2);
}

/** One expression that refers to nothing outside itself, since Stately Studio reads it without running it. */
function toStately(definition: ChartDefinition): string {
  return `createMachine(${toJson(definition).replace(/^( +)"([a-z]\w*)":/gim, "$1$2:")});`;
}

function toMermaid(definition: ChartDefinition): string {
  const { states, transitions } = chartGraph(definition);
  // Mermaid draws only one loop on a state, so transitions with the same ends share an arrow.
  const arrows = new Map<string, string[]>();
  for (const transition of transitions) {
    const source = transition.source ?? ANY_STATE;
    const arrow = `${source} --> ${transition.target ?? source}`;
    arrows.set(arrow, [...(arrows.get(arrow) ?? []), labelOf(transition)]);
  }
  return [
    "stateDiagram-v2",
    ...(transitions.some(({ source }) => source === null) ? [`state "any state" as ${ANY_STATE}`] : []),
    ...states.filter((state) => state.initial).map(({ name }) => `[*] --> ${name}`),
    ...[...arrows].map(([arrow, labels]) => `${arrow}: ${labels.join("<br>")}`),
    ...states.filter((state) => state.final).map(({ name }) => `${name} --> [*]`),
  ].join("\n  ");
}

function labelOf({ event, guard, actions }: ChartTransition): string {
  return `${event}${guard ? ` [${guard}]` : ""}${actions.length > 0 ? ` / ${actions.join(", ")}` : ""}`;
}
