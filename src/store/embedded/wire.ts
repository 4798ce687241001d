import type { Parameter, Row } from "../backend.js";

/** An error that PostgreSQL reported. `code` is its SQLSTATE. */
export class DatabaseError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const EMPTY_BYTES = 8000;

/** Messages for PostgreSQL, written into one buffer. PGlite's own serializer copies each text several times. */
export class Messages {
  #buffer = Buffer.allocUnsafe(EMPTY_BYTES);
  #at = 0;

  /** One command outside any transaction. It ends the messages. */
  query(text: string): Buffer {
    this.#message("Q", () => this.#text(`${text}\0`));
    return this.#buffer.subarray(0, this.#at);
  }

  parse(name: string, text: string): void {
    this.#message("P", () => this.#text(`${name}\0${text}\0\0\0`));
  }

  /** Bytes go as they are and the rest as text. Rows come back as text. */
  execute(name: string, values: Parameter[]): void {
    this.#message("B", () => {
      this.#text(`\0${name}\0`);
      this.#integer(values.length, 2);
      for (const value of values) this.#integer(value instanceof Uint8Array ? 1 : 0, 2);
      this.#integer(values.length, 2);
      for (const value of values) this.#value(value);
      this.#integer(0, 2);
    });
    this.#message("E", () => this.#text("\0\0\0\0\0"));
  }

  /** Commits, and ends the messages. */
  sync(): Buffer {
    this.#message("S", () => {});
    return this.#buffer.subarray(0, this.#at);
  }

  #message(type: string, writeBody: () => void): void {
    this.#integer(type.charCodeAt(0), 1);
    const start = this.#at;
    this.#integer(0, 4);
    writeBody();
    this.#buffer.writeInt32BE(this.#at - start, start);
  }

  #value(value: Parameter): void {
    const start = this.#at;
    this.#integer(-1, 4);
    if (value === null) return;
    if (value instanceof Uint8Array) {
      this.#makeRoom(value.length);
      this.#buffer.set(value, this.#at);
      this.#at += value.length;
    } else this.#text(String(value));
    this.#buffer.writeInt32BE(this.#at - start - 4, start);
  }

  #text(text: string): void {
    // No UTF-16 unit takes more than three bytes.
    if (this.#at + 3 * text.length > this.#buffer.length) this.#makeRoom(Buffer.byteLength(text));
    this.#at += this.#buffer.write(text, this.#at);
  }

  #integer(value: number, bytes: number): void {
    this.#makeRoom(bytes);
    this.#at = this.#buffer.writeIntBE(value, this.#at, bytes);
  }

  #makeRoom(bytes: number): void {
    if (this.#at + bytes <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafe(2 * this.#at + bytes);
    this.#buffer.copy(larger, 0, 0, this.#at);
    this.#buffer = larger;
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
