import type { Socket } from "node:net";
import { deserialize, serialize } from "node:v8";
import type { Notice, Row, Statement } from "../backend.js";

/** What the owner of a store and its guests say to each other. */
export type Frame =
  | { kind: "run"; id: number; statements: Statement[] }
  | { kind: "rows"; id: number; results: Row[][] }
  | { kind: "error"; id: number; code: string; message: string }
  | { kind: "notice"; notice: Notice };

const HEADER_BYTES = 4;

export function sendFrame(socket: Socket, frame: Frame): void {
  const body = serialize(frame);
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32BE(body.length);
  socket.write(Buffer.concat([header, body]));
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
      receive(deserialize(rest.subarray(HEADER_BYTES, needed)) as Frame);
      rest = rest.subarray(needed);
    }
    chunks = [rest];
    buffered = rest.length;
  });
  // The close that follows an error is all that either side acts on.
  socket.on("error", () => {});
}
