/**
 * The machines' names are the same in nearly every event, and would be a tenth of a small row. So the
 * column holds `toolsOnly thinking` for `{"run":"toolsOnly","step":"thinking"}`, and any other text as it is.
 */
const USUAL = /^\{"run":"(\w+)"(?:,"step":"(\w+)"(?:,"model-call":"(\w+)")?)?\}$/;
const BARE = /^(\w+)(?: (\w+)(?: (\w+))?)?$/;

export function packState(json: string): string {
  return USUAL.exec(json)?.slice(1).filter(Boolean).join(" ") ?? json;
}

/** The very text that was packed, since the event's hash covers it. */
export function unpackState(column: string): string {
  const [, run, step, call] = BARE.exec(column) ?? [];
  return run === undefined ? column : JSON.stringify({ run, step, "model-call": call });
}
