/** One core's share of `simulate.ts`: plays each piece that it is sent, and sends back the tally. */
import { playNth } from "./campaign.js";
import { Stage } from "./stage.js";

const stage = await Stage.open();
process.on("message", async ({ campaign, index }) => {
  const outcome = await playNth(stage, campaign, index).then(
    (tally) => ({ tally }),
    (error) => ({ failure: error.message }),
  );
  process.send?.(outcome);
});
process.on("disconnect", () => stage.close());
process.send?.("ready");
