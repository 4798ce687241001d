import { scriptedModel } from "../../src/models/scripted.js";
import { call, done } from "./engine.js";
import { folder } from "./files.js";

export const skillFile = (name, description = `About ${name}.`, body = `Steps of ${name}.`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n${body}\n`;

/** A root with a folder for each `[name, description, body]`. */
export const skillRoot = (...skills) =>
  folder(Object.fromEntries(skills.map((skill) => [`${skill[0]}/SKILL.md`, skillFile(...skill)])));

export const select = (...skills) => call("select_skills", { skills, plan: "" });

/** A model with one reply, or one function of the request, for each purpose. `asked(purpose)` has its requests. */
export function byPurpose(replies, options) {
  const requests = [];
  const model = scriptedModel((request) => {
    requests.push(request);
    const reply = { select: select(), step: done(), ...replies }[request.purpose];
    return typeof reply === "function" ? reply(request) : reply;
  }, options);
  return Object.assign(model, { asked: (purpose) => requests.filter((one) => one.purpose === purpose) });
}
