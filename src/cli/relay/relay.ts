import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { StatelyInspectionEvent } from "@statelyai/inspect";
import { WebSocketServer } from "ws";
import { isSameSecret, newSecret } from "../../server/token.js";
import { Backlog } from "./backlog.js";
import { relayPage } from "./page.js";

/** A page that falls this far behind is dropped, so that it cannot fill the run's memory. */
const MAX_UNSENT_BYTES = 128 * 1024 * 1024;
/** How long a page has, at the end, to take what is left. */
const DRAIN_MS = 5000;

export interface RelayOptions {
  inspectorUrl?: string;
  maxMessages?: number;
}

export interface Relay {
  /** The page's address, with the token. */
  url: string;
  /** Resolves when the first page has connected. */
  opened: Promise<void>;
  send(message: StatelyInspectionEvent): void;
  close(): Promise<void>;
}

/** In place of the relay in `@statelyai/inspect`, which serves anyone on any interface. It only sends. */
export async function startRelay(options: RelayOptions = {}): Promise<Relay> {
  const { inspectorUrl = "https://stately.ai/inspect", maxMessages = 10_000 } = options;
  const token = newSecret();
  const backlog = new Backlog(maxMessages);

  const server = createServer((request, response) => {
    const [status, text] = refusalOf(request, token) ?? [200, relayPage(inspectorUrl)];
    response.writeHead(status, {
      "content-type": `text/${status === 200 ? "html" : "plain"}; charset=utf-8`,
      "cache-control": "no-store",
      "content-security-policy": "frame-ancestors 'none'",
    });
    response.end(text);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const sockets = new WebSocketServer({
    server,
    maxPayload: 1024,
    verifyClient: ({ req }, decide) => {
      const refusal = refusalOf(req, token);
      decide(!refusal, refusal?.[0], refusal?.[1]);
    },
  });
  sockets.on("connection", (page) => {
    page.on("error", () => page.terminate());
    for (const json of backlog.messages()) page.send(json);
  });

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    opened: new Promise((resolve) => sockets.once("connection", () => resolve())),
    send(message) {
      const json = backlog.add(message);
      for (const page of sockets.clients) {
        if (page.bufferedAmount > MAX_UNSENT_BYTES) page.terminate();
        else page.send(json);
      }
    },
    async close() {
      const giveUp = setTimeout(() => {
        for (const page of sockets.clients) page.terminate();
      }, DRAIN_MS);
      for (const page of sockets.clients) page.close(1000);
      await new Promise((resolve) => sockets.close(resolve));
      clearTimeout(giveUp);
      server.close();
      server.closeAllConnections();
    },
  };
}

/** Host stops a name that was rebound to loopback, and Origin another site's script. Only browsers send Origin. */
function refusalOf(
  { headers, socket, url = "" }: IncomingMessage,
  token: string,
): [number, string] | undefined {
  const { host, origin } = headers;
  const isOurHost = ["127.0.0.1", "localhost"].some((name) => host === `${name}:${socket.localPort}`);
  if (!isOurHost || (origin !== undefined && origin !== `http://${host}`)) {
    return [403, "The relay serves only its own page, on loopback."];
  }
  const given = new URLSearchParams(url.split("?")[1]).get("token") ?? "";
  if (isSameSecret(given, token)) return undefined;
  return [401, "Open the whole address that refold printed, with its token."];
}
