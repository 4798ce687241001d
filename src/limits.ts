const MB = 1024 * 1024;

/** Every size that refold refuses or cuts past. docs/guarantees.md lists them for users. */
export const LIMITS = {
  taskChars: 1_000_000,
  /** A tool result past this reaches the model as head and tail. */
  shownOutputChars: 30_000,
  /** What is kept of one tool result, for `read_output`. */
  keptOutputBytes: 4 * MB,
  /** Of base64 in one request. It leaves room under 20 MB, the least that a large provider takes. */
  requestPictureBytes: 16 * MB,
  replyChars: 4_000_000,
  eventBytes: 32 * MB,
  importLineBytes: 96 * MB,
  /** Arrays and objects within each other. JSON.stringify runs out of stack a little past this. */
  jsonDepth: 4000,
} as const;
