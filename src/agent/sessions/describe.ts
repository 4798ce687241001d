import { plural } from "../../text.js";
import type { EventLines } from "../events.js";

export const sessionLines: EventLines = {
  "session.joined": ({ history }) => plural(history.length, "earlier message"),
  "delivery.failed": ({ message }) => message,
  "run.delivered": ({ error }) => error ?? "",
};
