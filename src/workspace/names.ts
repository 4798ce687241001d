/**
 * A file's name is bytes. In a name that is not UTF-8, each high byte is held as a lone surrogate,
 * which no real name contains and which JSON carries unharmed.
 */
import { isUtf8 } from "node:buffer";
import { readdirSync, readlinkSync } from "node:fs";

const ESCAPE = 0xdc00;

export function nameOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return Array.from(bytes, (byte) => String.fromCharCode(byte < 0x80 ? byte : ESCAPE + byte)).join("");
}

export function bytesOf(path: string): Buffer {
  if (path.isWellFormed()) return Buffer.from(path);
  return Buffer.concat(
    Array.from(path, (char) =>
      char.isWellFormed() ? Buffer.from(char) : Buffer.of(char.charCodeAt(0) - ESCAPE),
    ),
  );
}

/** The path as `node:fs` takes it. */
export function onDisk(path: string): string | Buffer {
  return path.isWellFormed() ? path : bytesOf(path);
}

export function namesIn(folder: string): string[] {
  const names = readdirSync(onDisk(folder));
  if (!names.some((name) => name.includes("\uFFFD"))) return names;
  return readdirSync(onDisk(folder), "buffer").map(nameOf);
}

export function targetOf(link: string): string {
  return nameOf(readlinkSync(onDisk(link), "buffer"));
}

/** Paths in a snapshot are relative to the workspace, whose own path is empty. */
export function childPath(folder: string, name: string): string {
  return folder === "" ? name : `${folder}/${name}`;
}

/** Nearest first, and without the workspace itself. */
export function foldersAbove(path: string): string[] {
  const slash = path.lastIndexOf("/");
  return slash < 0 ? [] : [path.slice(0, slash), ...foldersAbove(path.slice(0, slash))];
}

export function isUnder(folder: string, path: string): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}
