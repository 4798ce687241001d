import { expect, test } from "vitest";
import { keywordScores } from "../../src/skills/rank.js";

const skills = Object.entries({
  invoices: "Reconciles invoices with bank statements.",
  filler: "Use this when you need to do the thing for a user.",
  menus: "Rédige le menu du café.",
  sheets: "处理电子表格并生成月度销售报告",
  video: "剪辑视频并添加字幕",
  minutes: "会議の議事録を要約する",
  slides: "PowerPointのスライドを作成する",
}).map(([name, description]) => ({ name, description, body: "" }));

test.each([
  ["I need you to do the reconciling of this invoice", "invoices"],
  ["the CAFE", "menus"],
  ["请帮我生成上个月的销售报告", "sheets"],
  ["给这个视频加字幕", "video"],
  ["昨日の議事録をまとめてください", "minutes"],
  ["ｽﾗｲﾄﾞを直して", "slides"],
  ["fix my powerpoint", "slides"],
])("%s ranks %s first", (query, name) => {
  const scores = keywordScores(skills, query);
  expect(skills[scores.indexOf(Math.max(...scores))].name).toBe(name);
  expect(Math.max(...scores)).toBeGreaterThan(0);
});

test.each(["", "the of and", "constructor __proto__"])("%j matches nothing", (query) => {
  expect(Math.max(...keywordScores(skills, query))).toBe(0);
});
