import type pg from "pg";
import type { Server } from "./server.js";

const ROUNDS = 4;

async function backendOf(client: pg.Client): Promise<number | undefined> {
  return (await client.query<{ pid: number }>("SELECT pg_backend_pid() AS pid")).rows[0]?.pid;
}

/**
 * Refuses a pooler that shares a server session between clients. A pooler does not tell its mode, so
 * two clients look whether each keeps a backend of its own. This must come before any lock, setting or
 * prepared statement, which would stay behind in the shared session.
 */
export async function expectOwnSession(server: Server, client: pg.Client): Promise<void> {
  const own = await server.promptly(client, () => backendOf(client));
  // Only PostgreSQL itself announces the backend's real pid.
  if (own === (client as pg.Client & { processID: number }).processID) return;

  const other = await server.connect();
  try {
    const others = await server.promptly(other, () => backendOf(other));
    let isShared = others === own;
    for (let round = 0; round < ROUNDS && !isShared; round++)
      isShared = (await backendOf(other)) !== others || (await backendOf(client)) !== own;
    if (!isShared) return;
  } finally {
    await other.end();
  }
  throw server.refusal(
    "store_unsupported",
    "is behind a pooler in transaction or statement mode, where advisory locks, LISTEN and prepared statements do not last. Connect to PostgreSQL directly, or set pool_mode = session.",
  );
}
