import { hash } from "node:crypto";

export type Random = ReturnType<typeof randomOf>;

/** A stream of chance that follows from its name alone. */
export function randomOf(name: string) {
  let state = hash("sha256", name, "buffer").readUInt32LE() || 1;
  // xorshift32
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const int = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  return {
    next,
    int,
    chance: (odds: number) => next() < odds,
    pick: <T>(items: readonly T[]) => items[int(0, items.length - 1)] as T,
    some: <T>(least: number, most: number, make: () => T) => Array.from({ length: int(least, most) }, make),
  };
}
