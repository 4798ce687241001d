import { z } from "zod";
import { engineOptions } from "../engine/options.js";

/** `refold.config.json`. The build also writes it as a JSON Schema. */
export const configSchema = engineOptions
  .extend({
    $schema: z.string().optional().describe("Where an editor finds this schema."),
    tools: z.string().min(1).optional().describe("A module that exports your own tools."),
  })
  .meta({ title: "refold.config.json", description: "Options of refold. Paths are relative to this file." });
