export { recordedModel } from "./agent/testing/recorded-model.js";
export { scriptedModel } from "./models/scripted.js";
