import { POSTGRES_BIN, startPostgres } from "./postgres.js";

/** One server for all suites, each of which makes its own databases. */
export default async function setup({ provide }) {
  if (!POSTGRES_BIN) return undefined;
  const { port, stop } = await startPostgres();
  provide("postgresPort", port);
  return stop;
}
