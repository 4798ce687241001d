const TABLES = `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
  WHERE relkind = 'r' AND relnamespace = 'refold'::regnamespace`;

/** The server's counters. Both positions are in the WAL, so they outlast its crash, which its statistics do not. */
export async function countersOf(postgres, url) {
  const [row] = await postgres.query(
    url,
    `SELECT pg_current_xact_id()::text AS transactions, pg_current_wal_lsn() - '0/0' AS wal, (${TABLES}) AS tables`,
  );
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [name, Number(value)]));
}

/** Rows that one transaction wrote share an `xmin`. A commit of several runs counts once for each. */
export async function commitsOfRuns(postgres, url) {
  const text =
    "SELECT count(DISTINCT (stream, xmin::text)) AS commits FROM refold.events WHERE stream LIKE 'run-%'";
  return Number((await postgres.query(url, text))[0].commits);
}

/** For each run that was cut off in a worker, the time from the fault to the next claim. */
export function takeoversOf(logs, faults, outage) {
  const times = [];
  for (const events of logs) {
    const claims = events.filter(({ type }) => type === "run.claimed");
    for (const [index, claim] of claims.entries()) {
      const before = claims[index - 1];
      const fault = faults.find(({ pid, at }) => pid === before?.data.pid && at > before.at && at < claim.at);
      const wasDriving = fault && events[claim.seq - 2].state.step !== "waitingApproval";
      if (wasDriving && (claim.at < outage.from || fault.at > outage.to)) times.push(claim.at - fault.at);
    }
  }
  return times.sort((a, b) => a - b);
}
