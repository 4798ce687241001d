import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfig } from "../../src/cli/config.js";
import { folder } from "../support/files.js";

const load = (text) => loadConfig(join(folder({ "c.json": text }), "c.json"));
const PLAIN = '{\n  "model": "café",\n  "baseUrl": "http://localhost:8080/v1",\n  "allow": ["ls /*"]\n}\n';

test.each([
  ["a schema's address", PLAIN.replace("{", '{ "$schema": "./schema.json",')],
  ["a BOM and CRLF", `\uFEFF${PLAIN.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\uFEFF${PLAIN}`, "utf16le")],
  ["comments", `// Ours.\n${PLAIN.replace('"model"', '/* local */ "model"')}`],
  ["trailing commas", PLAIN.replace('"]', '",],')],
])("a config with %s means the same", (_name, text) => {
  expect(load(text)).toEqual({
    file: expect.any(String),
    model: "café",
    baseUrl: "http://localhost:8080/v1",
    allow: ["ls /*"],
  });
});

test.each([
  ["nothing", " \n", /is empty\. Write \{\}/],
  ["NaN", PLAIN.replace('"café"', "NaN"), /at line 2: invalid symbol at NaN$/],
  ["curly quotes", PLAIN.replace('"allow"', "“allow”"), /at line 4: invalid symbol at “allow”$/],
  ["a Markdown fence", `\`\`\`json\n${PLAIN}\`\`\``, /at line 1: invalid symbol at ```json$/],
  ["a comma too few", PLAIN.replace(",", ""), /at line 3: comma expected at "baseUrl"$/],
  ["its end cut off", PLAIN.slice(0, -3), /at line 4: close brace expected at the end$/],
  ["a number in quotes", '{ "maxCost": "1" }', /maxCost: .*expected number/],
])("a config with %s is refused in one line that says where", (_name, text, message) => {
  expect(() => load(text)).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringMatching(message) }),
  );
});
