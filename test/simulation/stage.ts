import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sql } from "../../src/store/backend.js";
import { DATA_TABLES } from "../../src/store/memory.js";
import { openStore, type Store } from "../../src/store/store.js";
import { audit } from "./audit/index.js";
import { layOut } from "./files.js";
import { takeOverHost } from "./host.js";
import { auditMachine } from "./machines/audit.js";
import { auditShop, playShop } from "./machines/shop.js";
import { playMachine } from "./machines/user.js";
import { playAll } from "./user.js";
import { type Setup, World } from "./world.js";

/** In real time. It only tells a hang from a busy machine. */
const HANG_MS = 60_000;

/** The real database and folder that one play after another takes place in. */
export class Stage {
  /** The last play's world, for a look at what went wrong. */
  world: World | undefined;
  #plays = 0;

  private constructor(
    readonly store: Store,
    readonly root: string,
  ) {}

  static async open(root = realpathSync(mkdtempSync(join(tmpdir(), "refold-simulation-")))) {
    return new Stage(await openStore("memory"), root);
  }

  async close() {
    await this.store.backend.close();
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Plays a scenario to its end, and checks every invariant. It throws a `Violation`. */
  async play(setup: Setup) {
    await this.#clear();
    const world = new World(this.store, this.root, setup);
    this.world = world;
    layOut(world);
    let timer: NodeJS.Timeout | undefined;
    const hang = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        // The play then stops after its turn, and does not go on in the next one's store.
        world.violate("run ends", "The engine hangs.");
        reject(world.violation);
      }, HANG_MS);
    });
    const { machine } = setup.scenario;
    const [play, check] = machine?.shop
      ? [playShop, auditShop]
      : machine
        ? [playMachine, auditMachine]
        : [playAll, audit];
    const restore = takeOverHost(world);
    try {
      await Promise.race([play(world), hang]);
    } finally {
      for (const process of world.processes) process.kill();
      clearTimeout(timer);
      restore();
    }
    return { world, ...(await check(world)) };
  }

  async #clear() {
    rmSync(this.root, { recursive: true, force: true });
    mkdirSync(join(this.root, "store"), { recursive: true });
    const tables = await this.store.query(sql(DATA_TABLES));
    // Deleting is quicker, but leaves dead rows that later plays would have to step over.
    const command = ++this.#plays % 25 === 0 ? "TRUNCATE" : "DELETE FROM";
    await this.store.backend.run(tables.map(([name]) => sql(`${command} ${name}`)));
  }
}
