import { expect, test } from "vitest";
import { SideStream } from "../../src/store/side-stream.js";
import { sharedStore } from "../support/engine.js";

test("a writer whose store was restored to an earlier state folds again, and goes on", async () => {
  const store = await sharedStore();
  const words = new SideStream(store, {
    name: "$words",
    initial: [],
    parse: (event) => event,
    evolve: (view, { data }) => [...view, data],
  });
  const say = (data) => words.change(0, () => [{ type: "said", data }]);
  await Promise.all(["kept", "lost"].map(say));
  await store.query({ text: "DELETE FROM events WHERE seq = 2" });

  expect(await say("new")).toEqual(["kept", "new"]);
});
