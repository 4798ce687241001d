import { afterAll, beforeAll, describe } from "vitest";
import { NOT_INSTALLED, POSTGRES_BIN, startPostgres } from "./postgres.js";

/** A suite with a server of its own. Without PostgreSQL it is skipped aloud, and under CI it fails. */
export function describeWithPostgres(name, suite) {
  const skipped = !POSTGRES_BIN && process.env.CI !== "true";
  if (skipped) process.stderr.write(`Skipping "${name}": ${NOT_INSTALLED}\n`);
  describe.skipIf(skipped)(name, () => {
    const postgres = {};
    beforeAll(async () => void Object.assign(postgres, await startPostgres()));
    afterAll(() => postgres.stop?.());
    suite(postgres);
  });
}
