import type { Socket } from "node:net";
import { deserialize, serialize } from "node:v8";
import type { Notice, Row, Statement } from "../backend.js";

/** What the owner of a store and its guests say to each other. */
export type Frame =
  | { kind: "run"; id: number; statements: Statement[] }
  | { kind: "rows"; id: number; results: Row[][] }
  | { kind: "error"; id: number; code: string; message: string }
  | { kind: "notice"; notice: Notice };

/** The id of an error that answers no request, and that ends the guest's use of the store. */
export const UNASKED = 0;

/** Raise the first number with any change to frames. The second is the version of V8's own format. */
export const PROTOCOL = `1.${serialize(null)[1]}`;

const HEADER_BYTES = 4;

export function sendFrame(socket: Socket, frame: Frame): void {
  const body = serialize(frame);
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32BE(body.length);
  socket.write(Buffer.concat([header, body]));
}

/** A peer that talks nonsense loses its connection, and must not take this process down. */
function readFrame(body: Buffer): Frame | undefined {
  try {
    return deserialize(body) as Frame;
  } catch {
    return undefined;
  }
}

export function onFrames(socket: Socket, receive: (frame: Frame) => void): void {
  let chunks: Buffer[] = [];
  let buffered = 0;
  let needed = HEADER_BYTES;
  socket.on("data", (chunk) => {
    chunks.push(chunk);
    buffered += chunk.length;
    if (buffered < needed) return;
    let rest = Buffer.concat(chunks);
    while (true) {
      needed = HEADER_BYTES + (rest.length < HEADER_BYTES ? 0 : rest.readUInt32BE());
      if (rest.length < needed) break;
      const frame = readFrame(rest.subarray(HEADER_BYTES, needed));
      if (!frame) return void socket.destroy();
      receive(frame);
      rest = rest.subarray(needed);
    }
    chunks = [rest];
    buffered = rest.length;
  });
  // The close that follows an error is all that either side acts on.
  socket.on("error", () => {});
}
