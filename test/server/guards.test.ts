import { once } from "node:events";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAX_BODY_BYTES } from "../../src/server/guards.js";
import { PATH_PARAMETER } from "../../src/server/route.js";
import { ROUTES } from "../../src/server/routes/index.js";
import { scriptedModel } from "../../src/testing.js";
import { call, done, eventsOf, steps } from "../support/engine.js";
import { folder } from "../support/files.js";
import { refusal, TOKEN, testServer } from "./support.js";

/** fetch will not send a Host of our choosing. The connection still goes to the test's own server. */
async function statusWith({ url }, headers) {
  const sent = request(`${url}/v1/runs`, { headers: { authorization: `Bearer ${TOKEN}`, ...headers } });
  const [response] = await once(sent.end(), "response");
  return response.resume().statusCode;
}

async function settingsOf(api, id) {
  return (await eventsOf(await api.engine.get(id), "run.started"))[0].data.settings;
}

test("every route needs the token, and the page does not", async () => {
  const api = await testServer();
  for (const { method, path } of ROUTES) {
    for (const authorization of ["", `Bearer ${TOKEN}x`, TOKEN]) {
      const response = await api.raw(path.replace(PATH_PARAMETER, "a"), {
        method,
        headers: { authorization },
      });
      expect([response.status, (await response.json()).code]).toEqual([401, "unauthorized"]);
    }
  }
  const page = await fetch(api.url);
  expect(await page.text()).toContain("<title>refold</title>");
  expect(page.headers.get("content-security-policy")).toMatch(/default-src 'none'.*script-src 'self';/);
});

test("only known names and the page's own origin get in", async () => {
  const api = await testServer({}, { hosts: ["Agents.test"] });
  const { port } = new URL(api.url);
  for (const host of [`localhost:${port}`, `[::1]:${port}`, "agents.test"])
    expect(await statusWith(api, { host, origin: `http://${host}` })).toBe(200);
  for (const host of ["other.test", "localhost.other.test", "127.0.0.1.other.test"])
    expect(await statusWith(api, { host })).toBe(403);
  for (const origin of ["http://other.test", "http://127.0.0.1:1", "null"])
    expect(await statusWith(api, { origin })).toBe(403);
});

test("a ticket gives the token once", async () => {
  const { url } = await testServer({}, { ticket: "one-way" });
  const open = async (ticket) =>
    (await fetch(`${url}/open/${ticket}`, { redirect: "manual" })).headers.get("location");
  expect([await open("other"), await open("one-way"), await open("one-way")]).toEqual([
    "/",
    `/#token=${TOKEN}`,
    "/",
  ]);
});

test("a body over the limit is refused, whether or not it states its length", async () => {
  const api = await testServer({ model: steps(done()) });
  const large = { task: "x", context: "x".repeat(MAX_BODY_BYTES) };
  expect(await api.post("/v1/runs", large)).toEqual(refusal(413, "too_large"));
  const body = new Blob([JSON.stringify(large)]).stream();
  expect((await api.raw("/v1/runs", { method: "POST", body, duplex: "half" })).status).toBe(413);
});

test("a workspace must really lie under a root", async () => {
  const api = await testServer({ model: steps(done()) });
  const outside = folder();
  mkdirSync(join(api.root, "app"));
  symlinkSync(outside, join(api.root, "link"));
  for (const workspace of [outside, "..", "link", "link/new", `${api.root}-twin`, "a\0b"])
    expect(await api.post("/v1/runs", { task: "x", workspace })).toEqual(
      refusal(403, "workspace_not_allowed"),
    );
  expect(await api.post("/v1/runs", { task: "x", workspace: "new" })).toEqual(refusal(400, "invalid_input"));
  await api.post("/v1/runs", { id: "a", task: "x", workspace: "app" });
  expect((await settingsOf(api, "a")).workspace).toBe(join(api.root, "app"));
});

test("a run outside the given roots can be read, but not set to work", async () => {
  const api = await testServer({ model: steps(call("shell", { command: "touch made" }), done()) });
  const workspace = folder();
  await (await api.engine.start({ id: "a", task: "x", workspace })).result();
  expect((await api.get("/v1/runs/a")).body.status).toBe("waiting");
  for (const [path, body] of [["/a/approve"], ["/a/resume"], ["/a/fork"], ["", { id: "a", task: "x" }]])
    expect(await api.post(`/v1/runs${path}`, body)).toEqual(refusal(403, "workspace_not_allowed", "--root"));
  expect(existsSync(join(workspace, "made"))).toBe(false);
});

test("options that reach keys, paths or commands are refused, and evolution waits for review", async () => {
  const api = await testServer({ model: steps(done()), evolution: "auto" });
  const never = {
    baseUrl: api.url,
    skills: [api.root],
    evolution: "auto",
    allow: ["ls"],
    fallback: ["m"],
    sandbox: false,
    harness: "h",
    streamParams: { model: "m" },
  };
  for (const [name, value] of Object.entries(never))
    expect(await api.post("/v1/runs", { task: "x", [name]: value })).toEqual(
      refusal(400, "invalid_input", name),
    );
  await api.post("/v1/runs", { id: "a", task: "x" });
  expect((await settingsOf(api, "a")).evolution).toBe("review");

  const start = (options) => api.post("/v1/runs", { task: "x", ...options });
  const resume = (options) => api.post("/v1/runs/a/resume", options);
  for (const send of [start, resume]) {
    expect(await send({ yes: true })).toEqual(refusal(403, "option_not_allowed", "--allow-commands"));
    expect(await send({ model: "m" })).toEqual(refusal(403, "option_not_allowed", "--allow-model-override"));
  }
  expect(await start({ senderIsOwner: true })).toEqual(refusal(403, "option_not_allowed", "--allow-owner"));
  expect(await start({ verify: "true" })).toEqual(refusal(403, "option_not_allowed", "--allow-commands"));
});

test("the operator can allow commands, and a choice among the listed models", async () => {
  const other = scriptedModel(() => done("From the other."), { name: "other" });
  const api = await testServer(
    { model: steps(done()), fallback: [other], models: ["other"], allowModelOverride: true },
    { allowCommands: true },
  );
  await api.post("/v1/runs", { id: "a", task: "x", model: "other", yes: true, verify: "touch checked" });
  expect((await api.reaches("a", "success")).answer).toBe("From the other.");
  expect(existsSync(join(api.root, "checked"))).toBe(true);
  expect(await api.post("/v1/runs", { task: "x", model: "third" })).toEqual(
    refusal(403, "model_not_allowed"),
  );
});
