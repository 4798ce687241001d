/** Why an effect is told to stop. */
export class Stop extends Error {
  override readonly name = "AbortError";

  /** `lost`: this driver may no longer write, so whatever can go on without it should. */
  constructor(readonly why: "cancelled" | "interrupted" | "lost") {
    super(`The run was ${why}.`);
  }
}
