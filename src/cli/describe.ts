export { describeCall, describeEvent } from "../state/describe.js";
