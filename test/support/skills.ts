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

export const report = (more = {}) => call("report_analysis", { taskCompleted: true, note: "Fine.", ...more });
export const suggest = (type, ...targets) => ({
  type,
  targets,
  direction: `Please write the ${type} skill.`,
});
export const write = (name, body, description = `About ${name}.`) =>
  call("write_skill", { name, description, body });

/** The agent finishes at once, unless a skill tells it to dawdle. With `maxIterations: 1` that fails the phase. */
export const obey = ({ messages }) => (messages[0].content.includes("Dawdle") ? { text: "Hm." } : done());

/** Picks the skill whenever it is among those offered. */
export const pick =
  (name) =>
  ({ messages }) =>
    messages[1].content.includes(`\n- ${name}:`) ? select(name) : select();
