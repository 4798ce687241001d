import { z } from "zod";
import { parseJson } from "../../text.js";
import { type Notice, type Statement, sql } from "../backend.js";
import type { Server } from "./server.js";
import { Session } from "./session.js";

const CHANNEL = "refold";
/** A payload must be under 8,000 bytes. */
const PAYLOAD_BYTES = 7500;
/** NOTIFY takes a lock on the whole server, so a busy process gathers its notices. */
const GATHER_MS = 10;

const message = z.object({
  from: z.string(),
  notices: z.array(z.looseObject({ kind: z.string(), stream: z.string() })),
});

/** LISTEN and NOTIFY. Notices that are sent or due while the connection is down are dropped. */
export class Notices {
  readonly session: Session;
  hear: (notice: Notice) => void = () => {};
  #outbox: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    this.session = new Session(server, {
      restore: async (run, client) => {
        client.on("notification", ({ payload }) => this.#receive(payload ?? ""));
        await run([sql("SET synchronous_commit = off"), sql(`LISTEN ${CHANNEL}`)]);
      },
    });
  }

  publish(notice: Notice): void {
    this.#outbox.push(JSON.stringify(notice));
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const statements: Statement[] = [];
    while (this.#outbox.length > 0) {
      let bytes = 0;
      const overflow = this.#outbox.findIndex((json) => {
        bytes += Buffer.byteLength(json) + 1;
        return bytes > PAYLOAD_BYTES;
      });
      const notices = this.#outbox.splice(0, overflow < 0 ? this.#outbox.length : Math.max(1, overflow));
      const payload = `{"from":"${this.server.name}","notices":[${notices.join(",")}]}`;
      statements.push(sql("SELECT pg_notify($1, $2)", CHANNEL, payload));
    }
    if (statements.length > 0) this.session.run(statements).catch(() => {});
  }

  #receive(payload: string): void {
    const { data } = message.safeParse(parseJson(payload));
    if (!data || data.from === this.server.name) return;
    for (const notice of data.notices) this.hear(notice as Notice);
  }
}
