import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test, vi } from "vitest";
import { done, runTask, steps } from "../../support/engine.js";

const BASE64 = Buffer.from("the 32 bytes of this test's key.").toString("base64");

async function deliveredWith(secret) {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push([await text(request), request.headers]);
    response.writeHead(204).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("HOOK_SECRET", secret);
  onTestFinished(() => void [server.close(), vi.unstubAllEnvs()]);
  const webhooks = { desk: { url: `http://127.0.0.1:${server.address().port}/`, secret: "HOOK_SECRET" } };
  await runTask({ model: steps(done("Café ☕")), webhooks }, { deliver: true });
  return received[0];
}

test("the standardwebhooks library accepts a delivery whose secret starts with whsec_", async () => {
  const [body, headers] = await deliveredWith(`whsec_${BASE64}`);
  const receiver = new Webhook(`whsec_${BASE64}`);
  expect(receiver.verify(body, headers)).toMatchObject({ result: { answer: "Café ☕" } });
  expect(() => receiver.verify(body.replace("Café", "Tea"), headers)).toThrow(/signature/);
});

test("any other secret is the key as it is written, which that library must be told", async () => {
  const [body, headers] = await deliveredWith(BASE64);
  expect(() => new Webhook(BASE64).verify(body, headers)).toThrow(/signature/);
  expect(new Webhook(BASE64, { format: "raw" }).verify(body, headers)).toMatchObject({
    result: { status: "success" },
  });
});
