import { expect, test } from "vitest";
import { answerOf, claimsCompletion } from "../../src/models/answer.js";

test.each([
  ["Done. <COMPLETE>", "Done."],
  ["<COMPLETE>\nAll fixed.", "All fixed."],
  ["<think>hm</think>42 <COMPLETE>", "42"],
  ["no opening tag</think>42<COMPLETE>", "42"],
  ["Use `<COMPLETE>` to finish. <COMPLETE>", "Use `<COMPLETE>` to finish."],
  ["```js\nx()\n```\n<COMPLETE>", "```js\nx()\n```"],
  ["All done <COMPLETE> Bye.", "All done  Bye."],
  ["Checked before <COMPLETE>, as asked. <COMPLETE>", "Checked before <COMPLETE>, as asked."],
  ["The task is <COMPLETE> and the tests pass.", "The task is  and the tests pass."],
  ["A stray ` tick. <COMPLETE>", "A stray ` tick."],
  ["The `<think>` tag opens it. <COMPLETE>", "The `<think>` tag opens it."],
])("%j completes, with the answer %j", (text, answer) => {
  expect(claimsCompletion(text)).toBe(true);
  expect(answerOf(text)).toBe(answer);
});

test.each([
  "I will write `<COMPLETE>` later.",
  "Like ``a ` <COMPLETE>`` so.",
  "```\n<COMPLETE>\n```",
  "~~~\n<COMPLETE>\n~~~",
  "```\nnever closed <COMPLETE>",
  "<think>I could say <COMPLETE></think>Not yet.",
  "maybe <COMPLETE></think>Not yet.",
  "<think>cut off before <COMPLETE>",
  "<complete>",
  "FINAL CHECK (REQUIRED BEFORE <COMPLETE>)\nChecking the files.",
  "I must not write <COMPLETE> until the tests pass.",
])("%j does not complete", (text) => {
  expect(claimsCompletion(text)).toBe(false);
});
