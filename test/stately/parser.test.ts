import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { CHARTS } from "../../src/agent/charts/charts.js";
import { CHART_FORMATS, chartDefinitions } from "../../src/agent/charts/export.js";
import { chartGraph } from "../../src/agent/charts/graph.js";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const MACHINES = new URL("../../machines/", import.meta.url);
const list = (value) => [value ?? []].flat();
let extractor = null;

beforeAll(() => {
  // npm writes this file last, so an install that was cut short is made again.
  if (!existsSync(`${HERE}node_modules/.package-lock.json`)) {
    const flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
    const env = { ...process.env, NODE_EXTRA_CA_CERTS: process.env.INSTALL_CA_CERTS };
    execFileSync("npm", ["ci", "--prefix", HERE, ...flags], { cwd: HERE, env });
  }
  extractor = createRequire(import.meta.url)("@xstate/machine-extractor");
});

/** What XState itself has made of a machine. It shares no code with the exports. */
function running({ id, root, states }) {
  return {
    id,
    initial: root.initial.target[0].key,
    states: Object.values(states).map(({ key, description, type }) => [key, description, type === "final"]),
    transitions: [...Object.values(states), root].flatMap((node) =>
      [...node.transitions.values()].flat().map(({ eventType, guard, actions, target }) => ({
        source: node === root ? null : node.key,
        event: eventType,
        guard: guard ?? null,
        actions,
        target: target?.[0].key ?? null,
      })),
    ),
  };
}

/** What Stately's parser finds in source text, in the same shape. */
function parsed(source) {
  const { machines } = extractor.extractMachinesFromFile(source);
  expect(machines).toHaveLength(1);
  const config = machines[0].toConfig();
  const states = Object.entries(config.states);
  return {
    id: config.id,
    initial: config.initial,
    states: states.map(([name, { description, type }]) => [name, description, type === "final"]),
    transitions: [...states, [null, config]].flatMap(([name, { on = {} }]) =>
      Object.entries(on).flatMap(([event, choices]) =>
        list(choices).map(({ cond, actions, target }) => ({
          source: name,
          event,
          guard: cond?.type ?? null,
          actions: list(actions).map(({ action }) => action.type),
          target: target?.replace(/^\./, "") ?? null,
        })),
      ),
    ),
  };
}

test("every file in machines/ is a running machine", () => {
  const files = readdirSync(MACHINES).filter((file) => file !== "index.ts");
  expect(files.sort()).toEqual(
    Object.keys(CHARTS)
      .map((id) => `${id}.ts`)
      .sort(),
  );
});

test("the parser's lock file names no registry", () => {
  expect(readFileSync(`${HERE}package-lock.json`, "utf8")).not.toContain('"resolved"');
});

describe.each(chartDefinitions())("the $id machine", (definition) => {
  const expected = running(CHARTS[definition.id]);

  test("is the same to Stately's parser in its source file", () => {
    expect(parsed(readFileSync(new URL(`${definition.id}.ts`, MACHINES), "utf8"))).toEqual(expected);
  });

  test("is the same to Stately's parser in its stately and json exports", () => {
    expect(parsed(CHART_FORMATS.stately(definition))).toEqual(expected);
    expect(parsed(`createMachine(${CHART_FORMATS.json(definition)})`)).toEqual(expected);
  });

  test("has a stately export that needs nothing but createMachine", () => {
    const run = new Function("createMachine", `return ${CHART_FORMATS.stately(definition)}`);
    expect(run((config) => config)).toEqual(CHARTS[definition.id].config);
  });

  test("has the same graph", () => {
    const { states, transitions } = chartGraph(definition);
    expect(states.map(({ name, description, final }) => [name, description, final])).toEqual(expected.states);
    expect(transitions).toEqual(expected.transitions);
  });

  test("has each transition, its start and its ends in the Mermaid diagram, and no more", () => {
    const arrows = [
      ...CHART_FORMATS.mermaid(definition).matchAll(
        /^ {2}([^\s:]+)(?=:| -->)(?: --> ([^\s:]+))?(?:: (.*))?$/gm,
      ),
    ];
    const drawn = arrows.flatMap(([, from, to = from, labels = ""]) =>
      labels.split("<br>").map((label) => [from, to, ...(label.match(/[\w.]+/g) ?? [])].join(" ")),
    );
    const wanted = [
      `[*] ${expected.initial}`,
      ...expected.states.filter(([, , final]) => final).map(([name]) => `${name} [*]`),
      ...expected.transitions.map(({ source, target, event, guard, actions }) =>
        [source ?? "anyState", target ?? source ?? "anyState", event, ...list(guard), ...actions].join(" "),
      ),
    ];
    expect(drawn.sort()).toEqual(wanted.sort());
  });
});
