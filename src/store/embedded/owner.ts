import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { basename, join } from "node:path";
import { codeOf, messageOf } from "../../errors.js";
import { runtimeFolder } from "../../private-folder.js";
import { parseJson } from "../../text.js";
import type { Notice, Row, Statement } from "../backend.js";
import { explainTrouble } from "../troubles.js";
import { type Frame, onFrames, sendFrame } from "./channel.js";
import type { Database } from "./database.js";
import { openDatabase } from "./folder.js";

/** A way to reach the database: as its owner, or as a guest of the owner. */
export interface Link {
  readonly isOpen: boolean;
  run(statements: Statement[]): Promise<Row[][]>;
  publish(notice: Notice): void;
  close(): Promise<void>;
}

export interface Address {
  pid: number;
  socket: string;
}

/** A guest that is suspended stops reading. Notices are only hints, so it does without. */
const MAX_BACKLOG_BYTES = 1024 * 1024;

export function readAddress(folder: string): Address | undefined {
  try {
    return parseJson(readFileSync(join(folder, "owner"), "utf8")) as Address | undefined;
  } catch {
    return undefined;
  }
}

/** Opens the database and serves it to this user's other processes. It takes over the store's lock. */
export async function becomeOwner(
  folder: string,
  unlock: () => void,
  hear: (notice: Notice) => void,
): Promise<Link> {
  const guests = new Set<Socket>();
  const server = createServer().unref();
  let database: Database | undefined;
  let closing: Promise<void> | undefined;

  const close = (): Promise<void> => {
    closing ??= (async (): Promise<void> => {
      server.close();
      for (const guest of guests) guest.destroySoon();
      await database?.close();
    })().finally(unlock);
    return closing;
  };
  const run = async (statements: Statement[]): Promise<Row[][]> => {
    try {
      return (database as Database).run(statements);
    } catch (error) {
      throw explainTrouble(folder, error);
    } finally {
      // Later, so that a guest still hears why its statements failed.
      if (database?.hasCrashed) setImmediate(close);
    }
  };
  const publish = (notice: Notice, except?: Socket): void => {
    for (const guest of guests) {
      if (guest !== except && guest.writableLength < MAX_BACKLOG_BYTES)
        sendFrame(guest, { kind: "notice", notice });
    }
  };
  const serve = (guest: Socket, frame: Frame): void => {
    if (closing) return;
    if (frame.kind === "notice") {
      publish(frame.notice, guest);
      hear(frame.notice);
    } else if (frame.kind === "run") {
      const { id } = frame;
      run(frame.statements).then(
        (results) => sendFrame(guest, { kind: "rows", id, results }),
        (error) =>
          sendFrame(guest, { kind: "error", id, code: codeOf(error) ?? "", message: messageOf(error) }),
      );
    }
  };
  server.on("connection", (guest) => {
    guests.add(guest.unref());
    guest.on("close", () => guests.delete(guest));
    onFrames(guest, (frame) => serve(guest, frame));
  });

  try {
    const socket = announce(folder);
    database = await openDatabase(folder);
    await once(server.listen(socket), "listening");
    chmodSync(socket, 0o600);
  } catch (error) {
    await close();
    throw error;
  }
  return {
    get isOpen() {
      return closing === undefined && !database?.hasCrashed;
    },
    run,
    publish,
    close,
  };
}

/** Says who the owner is before the slow opening, so that a guest can name one that is suspended in it. */
function announce(folder: string): string {
  const killed = readAddress(folder)?.socket;
  if (killed?.endsWith(".sock")) rmSync(join(runtimeFolder(), basename(killed)), { force: true });
  const address: Address = {
    pid: process.pid,
    socket: join(runtimeFolder(), `${randomBytes(8).toString("hex")}.sock`),
  };
  writeFileSync(join(folder, "owner"), JSON.stringify(address), { mode: 0o600 });
  return address.socket;
}
