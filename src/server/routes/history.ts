import { z } from "zod";
import { expectRun } from "../../engine/catalogue.js";
import { loadRun } from "../../engine/load.js";
import { sentRequest } from "../../engine/sent.js";
import { definitionsOf } from "../../state/charts.js";
import { type Route, route } from "../route.js";
import { atEvent, nothing } from "../schemas.js";

export const historyRoutes: Route[] = [
  route({
    name: "showRequest",
    method: "get",
    path: "/v1/runs/{id}/request",
    summary: "The latest request to the model up to an event, as it was sent.",
    input: atEvent,
    output: z.object({ request: z.unknown() }),
    async handle({ runtime, id, input }) {
      await expectRun(runtime.store, id);
      return { request: await sentRequest(runtime, id, input.at) };
    },
  }),
  route({
    name: "showMachines",
    method: "get",
    path: "/v1/runs/{id}/machines",
    summary: "The XState definitions that the run was started with, outermost first.",
    input: nothing,
    output: z.object({ machines: z.array(z.record(z.string(), z.unknown())) }),
    async handle({ runtime, id }) {
      const { charts } = (await loadRun(runtime.store, id, 1)).state;
      return { machines: definitionsOf(charts).map(({ json }) => JSON.parse(json)) };
    },
  }),
];
