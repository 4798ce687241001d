import type { CallToolResult } from "@modelcontextprotocol/client";
import type { Image } from "../../events/agents.js";
import type { ToolResult } from "../tool.js";

/** An image that a model server refuses would fail every later turn of the run, so only these go through. */
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_CHARS = 5_000_000;
const IMAGES_A_CALL = 5;

export function toolResultOf({ content, structuredContent, isError }: CallToolResult): ToolResult {
  const images: Image[] = [];
  const binary = (base64: string, mediaType = "binary data"): string => {
    const what = `${mediaType}, ${Buffer.byteLength(base64, "base64")} bytes`;
    if (!IMAGE_TYPES.includes(mediaType) || base64 === "") return `[Not shown: ${what}.]`;
    if (base64.length > IMAGE_CHARS) return `[Not shown, since it is too large: ${what}.]`;
    if (images.length === IMAGES_A_CALL) return `[Not shown, since there are too many images: ${what}.]`;
    return `[Image ${images.push({ mediaType, base64 })}: ${what}.]`;
  };
  const lines = content.map((part) => {
    if (part.type === "text") return part.text;
    if (part.type === "resource_link") return `[${part.name}](${part.uri}) ${part.description ?? ""}`.trim();
    if (part.type !== "resource") return binary(part.data, part.mimeType);
    const { resource } = part;
    return `${resource.uri}\n${"text" in resource ? resource.text : binary(resource.blob, resource.mimeType)}`;
  });
  // Where there is text, it is meant to say the same.
  if (structuredContent !== undefined && content.length === 0) lines.push(JSON.stringify(structuredContent));
  return {
    ...(isError ? { outcome: "error", errorType: "McpToolError" } : { outcome: "ok" }),
    output: lines.join("\n") || "[No output.]",
    ...(images.length > 0 && { images }),
  };
}
