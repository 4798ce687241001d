import { afterAll, beforeAll, describe, inject } from "vitest";
import { NOT_INSTALLED, POSTGRES_BIN, serverAt, startPostgres } from "./postgres.js";

/**
 * Without PostgreSQL the suite is skipped aloud, and under CI it fails.
 * One that crashes the server or changes its settings must ask for its `own`.
 */
export function describeWithPostgres(name, suite, { own = false } = {}) {
  const skipped = !POSTGRES_BIN && process.env.CI !== "true";
  if (skipped) process.stderr.write(`Skipping "${name}": ${NOT_INSTALLED}\n`);
  describe.skipIf(skipped)(name, () => {
    const postgres = {};
    const port = own ? undefined : inject("postgresPort");
    beforeAll(async () => void Object.assign(postgres, port ? serverAt(port) : await startPostgres()));
    afterAll(() => postgres.stop?.());
    suite(postgres);
  });
}
