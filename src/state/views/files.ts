import { type Projection, projection } from "../projection.js";

/** The workspace's snapshots. */
export interface FilesView {
  /** The run's first snapshot. */
  first: string | null;
  /** The files as of the last event. */
  latest: string | null;
}

function see(view: FilesView, snapshot: string | null | undefined): void {
  if (!snapshot) return;
  view.first ??= snapshot;
  view.latest = snapshot;
}

export const files: Projection<FilesView> = projection<FilesView>(
  { first: null, latest: null },
  {
    "workspace.scanned": (view, { data }) => see(view, data.snapshot),
    "tool.started": (view, { data }) => see(view, data.before),
    "tool.finished": (view, { data }) => see(view, data.after),
    "verification.started": (view, { data }) => see(view, data.before),
    "verification.finished": (view, { data }) => see(view, data.after),
    "workspace.restored": (view, { data }) => see(view, data.after),
  },
);
