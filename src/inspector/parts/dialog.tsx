import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useSending } from "../hooks.js";
import { type Parent, Trouble } from "./basics.js";

interface DialogProps extends Parent {
  title: string;
  confirm: string;
  danger?: boolean;
  /** Takes the fields that were filled in. If it fails, the dialog stays, with all that was typed. */
  submit(fields: Record<string, string>): Promise<unknown>;
  close(): void;
}

export function Dialog({ title, confirm, danger, submit, close, children }: DialogProps): VNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const { busy, error, send } = useSending();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // Closing it this way gives the focus back to the button that opened it.
  const dismiss = (): void => dialog.current?.close();
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={close}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [
            name,
            String(value).trim(),
          ]);
          send(() => submit(Object.fromEntries(fields.filter(([, value]) => value))).then(dismiss));
        }}
      >
        <h2 id={id}>{title}</h2>
        {children}
        <Trouble error={error} />
        <footer>
          <button type="button" onClick={dismiss}>
            Close
          </button>
          <button type="submit" class={danger ? "danger" : "primary"} aria-busy={busy}>
            {confirm}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

interface FieldProps {
  name: string;
  label: string;
  hint?: string;
  long?: boolean;
  required?: boolean;
  numeric?: boolean;
}

export function Field({ name, label, hint, long, required, numeric }: FieldProps): VNode {
  const id = useId();
  const shared = { id, name, required, "aria-describedby": hint && `${id}-hint` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {long ? (
        <textarea {...shared} rows={3} />
      ) : (
        <input {...shared} autocomplete="off" pattern={numeric ? "\\d*\\.?\\d+" : undefined} />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}
