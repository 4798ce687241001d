import type { EventLines } from "../events.js";
import { describeCleanup } from "./view.js";

export const fileLines: EventLines = {
  "workspace.restored": (data) => describeCleanup(data).join(" "),
  "workspace.scanned": ({ reason }) => reason ?? "",
  "workspace.missed": ({ reason }) => reason,
};
