// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config names variables in this way
import { expect, test } from "vitest";
import { done, eventsOf, testEngine } from "../support/engine.js";
import { modelServer } from "../support/model-server.js";
import { inTurn, play, refuse, setEnv } from "./rig.js";

const SECRET = "a-secret-of-some-length";
const acme = (settings) => (baseUrl) => ({
  model: "acme/main",
  providers: { acme: { baseUrl, ...settings } },
});

test.each([
  ["chat", "/v1/chat/completions"],
  ["responses", "/v1/responses"],
])("a base URL's query is kept beside the setting's, over %s", async (api, path) => {
  const { server } = await play(inTurn(done()), (baseUrl) => ({
    baseUrl: `${baseUrl}/?api-version=2024-10-21`,
    endpoint: { api, query: { team: "a b" } },
  }));
  expect(server.requests[0].url).toBe(`${path}?api-version=2024-10-21&team=a%20b`);
});

test("headers and the query take values from variables, and go to their own provider only", async () => {
  setEnv({ ACME_KEY: SECRET });
  const settings = {
    headers: { authorization: "Token ${ACME_KEY}", "X-Title": "app" },
    query: { key: "${ACME_KEY}" },
  };
  const { server } = await play(inTurn(refuse(404), done()), (url) => ({
    ...acme(settings)(url),
    fallback: ["b"],
  }));
  expect(server.requests[0]).toMatchObject({
    url: `/v1/chat/completions?key=${SECRET}`,
    headers: { authorization: `Token ${SECRET}`, "x-title": "app" },
  });
  expect(JSON.stringify(server.requests[1])).not.toMatch(/a-secret|x-title/);
});

test("a header's secret is kept out of the log and of commands, and a 401 names its variable", async () => {
  setEnv({ ACME_KEY: SECRET });
  const { run, failures, engine } = await play(
    inTurn(refuse(401, `${"x".repeat(985)} ${SECRET}`)),
    acme({ headers: { "api-key": "${ACME_KEY}" } }),
    { task: `Use ${SECRET}.` },
  );
  expect(JSON.stringify(await eventsOf(run))).not.toContain(SECRET.slice(0, 10));
  expect(engine.runtime.secrets.scrub(process.env)).not.toHaveProperty("ACME_KEY");
  expect(failures[0].message).toMatch(/Check ACME_KEY\.$/);
});

test.each([
  ["is not set", undefined, "Set ACME_KEY, for the headers or query of the provider acme."],
  ["holds a line break", "one\ntwo", "The header api-key holds a line break, or a character outside ASCII."],
])("a header whose variable %s sends nothing, and says why", async (_, value, message) => {
  setEnv({ ACME_KEY: value });
  const { failures, server } = await play(inTurn(done()), acme({ headers: { "api-key": "${ACME_KEY}" } }));
  expect([failures, server.requests]).toMatchObject([[{ kind: "auth", message }], []]);
});

test("headers do not follow a redirect", async () => {
  const other = await modelServer(inTurn(done()));
  const moved = { status: 307, headers: { location: `${other.baseUrl}/chat/completions` } };
  const { failures } = await play(inTurn(moved), acme({ headers: { "api-key": "k" } }));
  expect([failures, other.requests]).toMatchObject([[{ status: 307 }], []]);
});

test.each([[{ "api key": "k" }], [{ key: "${env:KEY}" }]])("the headers %j are refused", async (headers) => {
  await expect(testEngine({ endpoint: { headers } })).rejects.toMatchObject({ code: "invalid_input" });
});
