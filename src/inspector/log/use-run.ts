import { useEffect, useState } from "preact/hooks";
import type { RunEvent, RunSummary } from "../../engine/browser.js";
import { type ChartDefinition, chartGraph } from "../../engine/browser.js";
import { ApiError, follow, get, runPath } from "../api.js";
import { refresh, useFetched } from "../hooks.js";
import { RunLog } from "./log.js";

export interface LiveRun {
  summary?: RunSummary;
  /** It grows in place, and the component is drawn again when it has. */
  log?: RunLog;
  error?: ApiError;
}

const REDRAW_MS = 60;
/** Events that change a run's status. A crash leaves none, so the status is also polled. */
const TURNING_POINTS = /^(run|approval|budget)\./;

/** A run's status and log, kept up to date. Give the component that calls it the id as its key. */
export function useRun(id: string): LiveRun {
  const [loaded, setLoaded] = useState<Omit<LiveRun, "summary">>({});
  const hasEnded = loaded.log?.events.at(-1)?.type === "run.ended";
  const summary = useFetched<RunSummary>(runPath(id, "summary"), { everyMs: hasEnded ? undefined : 1000 });

  const exists = summary.value !== undefined;

  useEffect(() => {
    if (!exists) return;
    const left = new AbortController();
    let redraw: ReturnType<typeof setTimeout> | undefined;
    let hasTurned = false;
    const load = async (): Promise<void> => {
      const { machines } = await get<{ machines: ChartDefinition[] }>(runPath(id, "machines"), left.signal);
      const log = new RunLog(id, machines.map(chartGraph));
      const take = (event: RunEvent): void => {
        log.add(event);
        hasTurned ||= TURNING_POINTS.test(event.type);
        redraw ??= setTimeout(() => {
          setLoaded({ log });
          if (hasTurned) refresh();
          redraw = undefined;
          hasTurned = false;
        }, REDRAW_MS);
      };
      await follow(id, take, left.signal);
    };
    load().catch((error) => {
      const known = error instanceof ApiError ? error : new ApiError("unexpected", String(error));
      setLoaded((before) => ({ ...before, error: known }));
    });
    return () => {
      left.abort();
      clearTimeout(redraw);
    };
  }, [id, exists]);

  return { summary: summary.value, log: loaded.log, error: summary.error ?? loaded.error };
}
