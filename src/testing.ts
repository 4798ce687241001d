export { recordedModel } from "./engine/archive/recorded-model.js";
export { scriptedModel } from "./models/scripted.js";
