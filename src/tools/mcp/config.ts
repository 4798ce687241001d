import { z } from "zod";

export const mcpServer = z.looseObject({});
export type McpServer = z.infer<typeof mcpServer>;
