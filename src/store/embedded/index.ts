import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { RefoldError } from "../../errors.js";
import { sha256 } from "../../events/stored.js";
import { isFileLocked, tryFileLock } from "../../file-lock.js";
import type { Backend, Notice, Release, Row, Statement } from "../backend.js";
import { explainTrouble } from "../troubles.js";
import { readAddress, takeSeat } from "./address.js";
import { prepareFolder } from "./folder.js";
import { OwnerLeft, stuckOwner, visitOwner } from "./guest.js";
import { becomeOwner, type Link } from "./owner.js";

const RETRY_MS = 25;

/**
 * PGlite in a folder. Whoever holds the folder's lock owns the database and serves the others. When
 * the owner goes, the first guest to notice takes over, and the statements in flight are sent again.
 */
export class EmbeddedBackend implements Backend {
  #link: Link | undefined;
  #linking: Promise<Link> | undefined;
  #hear: (notice: Notice) => void = () => {};
  #closed = false;

  constructor(readonly folder: string) {}

  async run(statements: Statement[]): Promise<Row[][]> {
    while (true) {
      try {
        const link = this.#link?.isOpen ? this.#link : await this.#relink();
        return await link.run(statements);
      } catch (error) {
        if (!(error instanceof OwnerLeft)) throw error;
      }
    }
  }

  publish(notice: Notice): void {
    if (this.#link?.isOpen) this.#link.publish(notice);
  }

  onNotice(listener: (notice: Notice) => void): void {
    this.#hear = listener;
  }

  /** Holds are files, not the owner's business, so they outlast a change of owner. */
  async tryHold(name: string): Promise<Release | undefined> {
    if (!this.#link) await this.#relink();
    try {
      const unlock = tryFileLock(this.#holdFile(name));
      return unlock && (async (): Promise<void> => unlock());
    } catch (error) {
      throw explainTrouble(this.folder, error);
    }
  }

  async isHeld(name: string): Promise<boolean> {
    try {
      return isFileLocked(this.#holdFile(name));
    } catch (error) {
      throw explainTrouble(this.folder, error);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#linking?.catch(() => {});
    await this.#link?.close();
  }

  #holdFile(name: string): string {
    return join(this.folder, "holds", sha256(name).slice(0, 32));
  }

  #relink(): Promise<Link> {
    this.#linking ??= this.#findOrBecomeOwner()
      .catch((error) => Promise.reject(explainTrouble(this.folder, error)))
      .finally(() => {
        this.#linking = undefined;
      });
    return this.#linking;
  }

  async #findOrBecomeOwner(): Promise<Link> {
    await this.#link?.close().catch(() => {});
    const hear = (notice: Notice): void => this.#hear(notice);
    for (let waitedMs = 0; !this.#closed; waitedMs += RETRY_MS) {
      prepareFolder(this.folder);
      const seat = takeSeat(this.folder);
      const address = seat ? undefined : readAddress(this.folder);
      const link = seat
        ? await becomeOwner(this.folder, seat, hear)
        : address && (await visitOwner(address, hear));
      if (link) {
        this.#link = link;
        return link;
      }
      const stuck = stuckOwner(address, waitedMs);
      if (stuck) throw stuck;
      await sleep(RETRY_MS);
    }
    throw new RefoldError("engine_closed", "The engine is closed. Open another one.");
  }
}
