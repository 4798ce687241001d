import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { RefoldError } from "../../errors.js";
import { parametersOf, withParameters } from "./url.js";

/** `no-verify` is pg's own. */
const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];

/** Where Debian, Red Hat and macOS keep the system's root certificates. */
const SYSTEM_ROOTS = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/cert.pem",
];

/**
 * The URLs to give pg, in the order to try them, so that `sslmode` and `sslrootcert` mean what they do
 * to psql. `uselibpqcompat` covers the rest: it knows neither `system`, the defaults, nor a second try.
 */
export function tlsAttempts(url: string): [string, ...string[]] {
  const { PGSSLMODE, PGSSLROOTCERT, SSL_CERT_FILE } = process.env;
  const given = parametersOf(url);
  // pg's own `ssl` parameter beats the environment.
  const inherited = given.has("ssl") ? {} : { mode: PGSSLMODE, root: PGSSLROOTCERT };
  const root = given.get("sslrootcert") || inherited.root;
  const mode = given.get("sslmode") || inherited.mode || (root === "system" ? "verify-full" : undefined);
  if (mode === undefined) return [url];
  if (!MODES.includes(mode)) {
    const message = `The store's sslmode is ${mode}. It must be disable, allow, prefer, require, verify-ca or verify-full.`;
    throw new RefoldError("invalid_input", message);
  }
  if (root === "system" && mode !== "verify-full") {
    const message = `sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate from a public authority. The store's sslmode is ${mode}.`;
    throw new RefoldError("invalid_input", message);
  }

  const usual = root === "system" ? SYSTEM_ROOTS : [join(homedir(), ".postgresql", "root.crt")];
  const sslrootcert = (root === "system" ? SSL_CERT_FILE : root) || usual.find(existsSync);
  const plain = withParameters(url, { sslmode: "disable", sslrootcert: undefined });
  const encrypted = (sslmode: string): string =>
    withParameters(url, { sslmode, sslrootcert, uselibpqcompat: "true" });
  if (mode === "disable") return [plain];
  if (mode === "allow") return [plain, encrypted("require")];
  if (mode === "prefer") return [encrypted("require"), plain];
  if (mode === "no-verify") return [encrypted("prefer")];
  // Without a file, Node's public authorities are trusted, and those prove nothing unless the name is checked.
  return [encrypted(mode === "verify-ca" && !sslrootcert ? "verify-full" : mode)];
}
