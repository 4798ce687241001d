/** The index of the last item at or before event `seq`, or -1. The items are in the order of their events. */
export function indexAt(items: readonly { seq: number }[], seq: number): number {
  let low = 0;
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >> 1;
    if ((items[middle]?.seq ?? 0) <= seq) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export function itemAt<Item extends { seq: number }>(items: readonly Item[], seq: number): Item | undefined {
  return items[indexAt(items, seq)];
}

/** The event, if it had happened by `seq`. */
export function by<Item extends { seq: number }>(seq: number, event: Item | undefined): Item | undefined {
  return event && event.seq <= seq ? event : undefined;
}
