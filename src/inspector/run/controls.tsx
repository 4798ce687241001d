import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RunSummary } from "../../engine/browser.js";
import { runPath } from "../api.js";
import { number } from "../format.js";
import { Dialog, Field } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { control } from "../parts/needs.js";

const OPEN = ["queued", "running", "interrupted", "waiting"];

/** With no event, a fork starts from the last at which the run still had work before it. */
export function Controls({
  run: { id, status, ended },
  at,
}: {
  run: RunSummary;
  at: number | undefined;
}): VNode {
  // The event is fixed when the dialog opens, since a live run moves on behind it.
  const [asking, setAsking] = useState<{ verb: string; at: number | undefined }>();
  const ask = (verb: string) => (): void => setAsking({ verb, at });
  const close = (): void => setAsking(undefined);
  const fork = async (fields: object): Promise<void> => {
    const forked = await control(id, "fork", { at: asking?.at, ...fields });
    location.hash = runPath(forked.id);
  };
  return (
    <div class="buttons">
      {OPEN.includes(status) && (
        <button type="button" onClick={ask("steer")}>
          Steer…
        </button>
      )}
      {!ended && (
        <button type="button" onClick={ask("cancel")}>
          Cancel…
        </button>
      )}
      <button type="button" onClick={ask("fork")}>
        <Icon name="fork" /> Fork from here…
      </button>
      {asking?.verb === "steer" && (
        <Dialog
          title="Steer the run"
          confirm="Send"
          close={close}
          submit={(fields) => control(id, "steer", fields)}
        >
          <Field name="text" label="Message" hint="The model sees it at its next turn." long required />
        </Dialog>
      )}
      {asking?.verb === "cancel" && (
        <Dialog
          title="Cancel this run?"
          confirm="Cancel the run"
          danger
          close={close}
          submit={() => control(id, "cancel")}
        >
          <p>
            It stops for good, and so does any command that it is running. You can still fork it from any
            event.
          </p>
        </Dialog>
      )}
      {asking?.verb === "fork" && (
        <Dialog
          title={asking.at ? `Fork from event ${number(asking.at)}` : "Fork from just before the end"}
          confirm="Fork"
          close={close}
          submit={fork}
        >
          <p>
            A new run goes on from this event, with the files as they were, in a folder of its own. This run
            stays as it is.
          </p>
          <Field name="message" label="Message (optional)" hint="What the fork should do differently." long />
          <Field
            name="workspace"
            label="Folder (optional)"
            hint="A new or empty one, under the server's root. The default is beside this run's."
          />
          <Field
            name="model"
            label="Model (optional)"
            hint="Another model needs a server started with --allow-model-override."
          />
        </Dialog>
      )}
    </div>
  );
}
