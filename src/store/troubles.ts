import { codeOf, messageOf, RefoldError } from "../errors.js";

export function damaged(folder: string, reason: string): RefoldError {
  return new RefoldError(
    "store_damaged",
    `The store ${folder} is damaged: ${reason}. Move it aside, and restore a backup into a new one with \`refold import\`.`,
  );
}

/** Puts a failure of the disk or the database into words that say what to do. Others pass as they are. */
export function explainTrouble(folder: string, error: unknown): unknown {
  if (error instanceof RefoldError) return error;
  const code = codeOf(error) ?? "";
  const reason = messageOf(error);
  const mend = (code: string, advice: string): RefoldError =>
    new RefoldError(code, `The store ${folder} cannot be written (${reason}). ${advice}`, { cause: error });

  if (
    ["ENOSPC", "EDQUOT", "EFBIG", "53100"].includes(code) ||
    /No space left|quota|File too large/i.test(reason)
  ) {
    return mend("store_full", "Free some disk space, then resume the run. Nothing acknowledged is lost.");
  }
  if (
    ["EROFS", "EACCES", "EPERM"].includes(code) ||
    /Read-only file|Permission denied|not permitted/i.test(reason)
  ) {
    return mend("store_read_only", "Make it writable, then resume the run. Nothing acknowledged is lost.");
  }
  if (code === "start" || code === "panic" || code === "58P01" || code.startsWith("XX"))
    return damaged(folder, reason);
  return error;
}
