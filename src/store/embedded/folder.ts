import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { replaceFile } from "../../durable-file.js";
import { codeOf, RefoldError } from "../../errors.js";
import { migrate, refuseNewerSchema, SCHEMA_VERSION } from "../schema.js";
import { damaged } from "../troubles.js";
import type { Database } from "./database.js";
import { createFromTemplate } from "./template.js";

/** The major version inside the pinned PGlite. Another one aborts on this one's files. */
const POSTGRES_VERSION = "19";
const OWN_NAMES = [
  "db",
  "db.new",
  "schema",
  "lock",
  "owner",
  "holds",
  "spool",
  "cache",
  "aside",
  "lost+found",
];

/** Makes the store's folder, private to the user. It refuses one that holds someone's other files. */
export function prepareFolder(folder: string): void {
  if (existsSync(join(folder, "schema"))) {
    refuseNewerSchema(Number(readFileSync(join(folder, "schema"), "utf8")));
  } else {
    makeFolder(folder);
    const stranger = readdirSync(folder).find((name) => !name.startsWith(".") && !OWN_NAMES.includes(name));
    if (stranger !== undefined) {
      const message = `${folder} is not a refold store: it holds ${stranger}. Name a new or empty folder.`;
      throw new RefoldError("invalid_input", message);
    }
    chmodSync(folder, 0o700);
  }
  mkdirSync(join(folder, "holds"), { recursive: true, mode: 0o700 });
}

function makeFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    if (codeOf(error) !== "EEXIST" && codeOf(error) !== "ENOTDIR") throw error;
    throw new RefoldError(
      "invalid_input",
      `The store ${folder} is not a folder. Name a new or empty folder.`,
    );
  }
}

/** Opens the database, creating and migrating it as needed. The caller holds the store's lock. */
export async function openDatabase(folder: string): Promise<Database> {
  const data = join(folder, "db");
  // A copy of the schema's version, so that an older refold can refuse the store without opening it.
  const marker = join(folder, "schema");
  const marked = existsSync(marker) ? Number(readFileSync(marker, "utf8")) : 0;
  refuseNewerSchema(marked);
  if (!existsSync(data) && marked > 0) throw damaged(folder, "its db folder is missing");
  if (!existsSync(data)) await createFromTemplate(data);
  checkPostgresVersion(folder, data);

  const { Database } = await import("./database.js");
  const database = await Database.onDisk(data);
  try {
    await migrate(async (statements) => database.run(statements));
    if (marked !== SCHEMA_VERSION) replaceFile(marker, `${SCHEMA_VERSION}\n`, { mode: 0o600, tag: "schema" });
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** Without this file PGlite would run initdb over whatever is left. */
function checkPostgresVersion(folder: string, data: string): void {
  const file = join(data, "PG_VERSION");
  const version = existsSync(file) ? readFileSync(file, "utf8").trim() : "";
  if (!/^\d+$/.test(version)) throw damaged(folder, "db/PG_VERSION is missing or unreadable");
  if (version === POSTGRES_VERSION) return;
  throw new RefoldError(
    "store_too_new",
    `The store ${folder} was made with PostgreSQL ${version}, and this refold embeds ${POSTGRES_VERSION}. It is untouched: ` +
      "run `refold export --all` with the refold that made it, then `refold import` into a new store.",
  );
}
