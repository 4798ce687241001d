import { expect, test } from "vitest";
import { done, testEngine } from "../support/engine.js";
import { modelServer } from "../support/model-server.js";
import { fastClock, inTurn, refuse, setEnv } from "./rig.js";

test("a session keeps to the key that works for it, after the first one has cooled down", async () => {
  setEnv({ FIRST_KEY: "first", SECOND_KEY: "second" });
  const server = await modelServer(inTurn(refuse(402), done()));
  const clock = fastClock();
  const providers = { own: { baseUrl: server.baseUrl, keys: ["FIRST_KEY", "SECOND_KEY"] } };
  const engine = await testEngine({ model: "own/m", providers }, { clock });

  for (const sessionKey of ["a", "a", "b"]) {
    await (await engine.start({ task: "Go.", sessionKey })).result();
    clock.pass(600_000);
  }
  const keys = server.requests.map(({ headers }) => headers.authorization.replace("Bearer ", ""));
  expect(keys).toEqual(["first", "second", "second", "first"]);
});
