import { once } from "node:events";
import { chmodSync, existsSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { codeOf, messageOf } from "../../base/errors.js";
import { runtimeFolder } from "../../base/folders.js";
import type { Notice, Row, Statement } from "../backend.js";
import { explainTrouble, replaced } from "../troubles.js";
import { announce, withdraw } from "./address.js";
import { type Frame, onFrames, sendFrame, UNASKED } from "./channel.js";
import type { Database } from "./database.js";
import { openDatabase } from "./folder.js";
import type { DatabaseLock } from "./lock.js";

/** A way to reach the database: as its owner, or as a guest of the owner. */
export interface Link {
  readonly isOpen: boolean;
  /** The owner found that the store's files were replaced under it. */
  readonly isReplaced?: boolean;
  run(statements: Statement[]): Promise<Row[][]>;
  publish(notice: Notice): void;
  close(): Promise<void>;
}

/** A guest that is suspended stops reading. Notices are only hints, so it does without. */
const MAX_BACKLOG_BYTES = 1024 * 1024;
const CHECK_MS = 2000;

/** Opens the database and serves it to this user's other processes. It takes over the store's lock. */
export async function becomeOwner(
  folder: string,
  lock: DatabaseLock,
  hear: (notice: Notice) => void,
): Promise<Link> {
  const guests = new Set<Socket>();
  const server = createServer();
  let database: Database | undefined;
  let closing: Promise<void> | undefined;
  let checks: NodeJS.Timeout | undefined;
  let socket = "";
  let isReplaced = false;

  const close = (): Promise<void> => {
    closing ??= (async (): Promise<void> => {
      clearInterval(checks);
      server.close();
      for (const guest of guests) guest.destroySoon();
      await database?.close();
    })().finally(() => {
      if (!isReplaced) withdraw(folder, socket);
      lock.release();
    });
    return closing;
  };
  const stopIfReplaced = (): boolean => {
    if (isReplaced || closing || !database?.isReplaced) return isReplaced;
    isReplaced = true;
    const { code, message } = replaced(folder);
    for (const guest of guests) sendFrame(guest, { kind: "error", id: UNASKED, code, message });
    close().catch(() => {});
    return true;
  };
  const run = async (statements: Statement[]): Promise<Row[][]> => {
    try {
      if (isReplaced) throw replaced(folder);
      const results = (database as Database).run(statements);
      // A commit that went to files that are no longer the store's is not acknowledged.
      if (stopIfReplaced()) throw replaced(folder);
      return results;
    } catch (error) {
      throw stopIfReplaced() ? replaced(folder) : explainTrouble(folder, error);
    } finally {
      // Later, so that a guest still hears why its statements failed.
      if (database?.hasCrashed) setImmediate(() => close().catch(() => {}));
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
  const listen = async (): Promise<void> => {
    if (server.listening) server.close();
    runtimeFolder();
    await once(server.listen(socket).unref(), "listening");
    chmodSync(socket, 0o600);
  };
  // A guest that cannot be accepted tries again.
  server.on("error", () => {});
  server.on("connection", (guest) => {
    guests.add(guest.unref());
    guest.on("close", () => guests.delete(guest));
    onFrames(guest, (frame) => serve(guest, frame));
  });

  try {
    socket = announce(folder);
    database = await openDatabase(folder);
    lock.guardDatabase();
    await listen();
    checks = setInterval(() => {
      // Cleaners of /tmp remove sockets that are in use.
      if (!stopIfReplaced() && !existsSync(socket)) listen().catch(() => {});
    }, CHECK_MS).unref();
  } catch (error) {
    await close();
    throw error;
  }
  return {
    get isOpen() {
      return closing === undefined && !database?.hasCrashed;
    },
    get isReplaced() {
      return stopIfReplaced();
    },
    run,
    publish,
    close,
  };
}
