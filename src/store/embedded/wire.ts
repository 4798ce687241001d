import type { Row } from "../backend.js";

/** An error that PostgreSQL reported. `code` is its SQLSTATE. */
export class DatabaseError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** PostgreSQL's last word on a transaction, which it says only after the commit or the rollback. */
export function endsReady(reply: Buffer): boolean {
  return reply.toString("latin1", Math.max(0, reply.length - 6)) === "Z\0\0\0\x05I";
}

/** Each message is a type byte, a length that counts itself, and a body. */
export function readResults(reply: Buffer): Row[][] {
  const results: Row[][] = [];
  let rows: Row[] = [];
  for (let at = 0; at < reply.length; at += 1 + reply.readInt32BE(at + 1)) {
    const type = String.fromCharCode(reply[at] ?? 0);
    if (type === "D") rows.push(readRow(reply, at + 5));
    if (type === "E") throw readError(reply.toString("utf8", at + 5, at + reply.readInt32BE(at + 1)));
    if (type === "C") {
      results.push(rows);
      rows = [];
    }
  }
  return results;
}

function readRow(reply: Buffer, start: number): Row {
  const row: Row = [];
  for (let left = reply.readInt16BE(start), at = start + 2; left > 0; left--) {
    const length = reply.readInt32BE(at);
    row.push(length < 0 ? null : reply.toString("utf8", at + 4, at + 4 + length));
    at += 4 + Math.max(0, length);
  }
  return row;
}

function readError(body: string): DatabaseError {
  const fields = new Map(body.split("\0").map((field) => [field[0], field.slice(1)]));
  return new DatabaseError(fields.get("C") ?? "", fields.get("M") ?? "");
}
