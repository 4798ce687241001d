import { onTestFinished, vi } from "vitest";
import { engineOf } from "../../src/engine/engine.js";
import { createRuntime } from "../../src/engine/runtime.js";
import { checkoutRun } from "../../src/engine/time-travel/checkout.js";
import { startWorker } from "../../src/fleet/worker.js";
import { PostgresBackend } from "../../src/store/postgres/index.js";
import { Store } from "../../src/store/store.js";
import { folder } from "./files.js";

/** An engine with a state folder of its own, as on another machine. `work()` makes it a worker. */
export async function machine(url, options = {}, internals = {}) {
  vi.stubEnv("XDG_STATE_HOME", folder());
  const store = new Store(new PostgresBackend(url));
  vi.unstubAllEnvs();
  const runtime = await createRuntime(options, { store, ...internals });
  const engine = engineOf(runtime);
  const logs = [];
  let worker = null;
  const drain = () => worker?.drain(0.1);
  onTestFinished(async () => {
    await drain();
    await engine.close();
  });
  const self = {
    ...engine,
    runtime,
    logs,
    drain,
    async work(concurrency = 1) {
      worker = await startWorker(runtime, concurrency, (level, message, fields) =>
        logs.push({ level, message, ...fields }),
      );
      return self;
    },
    checkout: async (id) => (await checkoutRun(runtime, id, { to: folder() })).folder,
  };
  return self;
}
