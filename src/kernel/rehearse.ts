import { RefoldError } from "../base/errors.js";
import { belongsToWorkers, type RequestOptions, recordBatch } from "./intake.js";
import { Journal } from "./journal.js";
import type { Kernel } from "./kernel.js";
import type { Request } from "./kind.js";
import type { Envelope } from "./requests.js";

/** Throws what `kernel.request` would, and stores nothing. */
export async function rehearse(
  kernel: Kernel,
  id: string,
  request: Request,
  options: RequestOptions = {},
): Promise<void> {
  const loaded = await kernel.load(id);
  const kind = { ...loaded.kind, hooks: { ...loaded.kind.hooks, onRecord: undefined } };
  const journal = new Journal(kernel, kind, id, loaded);
  const envelope: Envelope = { request };
  const batch = { ...options, kind: request.kind, envelopes: [envelope] };
  await recordBatch(journal, batch, [], belongsToWorkers(kernel, journal, batch));
  if (envelope.outcome instanceof RefoldError) throw envelope.outcome;
}
