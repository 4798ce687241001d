import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { fromTool } from "../../src/index.js";
import { call, failingRate, steps } from "../support/engine.js";
import { until } from "../support/files.js";
import { modelServer } from "../support/model-server.js";
import { testServer } from "./support.js";

const firstNeed = (api, id) => until(async () => (await api.get(`/v1/runs/${id}/waiting`)).body.needs[0]);

test("a model's backoff and that of a machine's tool say when the next try is due", async () => {
  const { baseUrl } = await modelServer(() => ({ status: 429, headers: { "retry-after": "50" } }));
  const machines = [createMachine({ id: "quote", invoke: { id: "rate", src: fromTool(failingRate) } })];
  const api = await testServer({ model: "m", baseUrl, machines });
  await api.engine.start({ id: "agent", task: "Go." });
  await api.engine.start({ id: "machine", machine: "quote" });

  const [model, tool] = [await firstNeed(api, "agent"), await firstNeed(api, "machine")];

  expect([model.wait, tool.wait]).toMatchObject([
    { kind: "backoff", message: expect.stringContaining("429") },
    { kind: "backoff", tool: "rate", message: expect.stringContaining("The bank is down.") },
  ]);
  expect(model.wait.until - model.since).toBeGreaterThan(30_000);
  expect((await api.get("/v1/waiting")).body).toEqual({ needs: [], more: 0, overdue: null });
});

test("to deny an agent more steps ends its run, and to deny it a call does not", async () => {
  const api = await testServer({
    model: steps(call("shell", { command: "true" })),
    maxIterations: 1,
    onMaxIterations: "ask",
  });
  await api.engine.start({ id: "a", task: "Go.", workspace: api.root });
  for (const [run, status] of [
    ["goes on", "waiting"],
    ["ends", "incomplete"],
  ]) {
    const [{ callId }] = (await api.reaches("a", "waiting")).waitingFor;
    expect((await api.get(`/v1/runs/a/denial?call=${callId}`)).body).toEqual({ run });
    expect((await (await api.engine.deny("a", { call: callId })).result()).status).toBe(status);
  }
});
