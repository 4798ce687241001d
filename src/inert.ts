/**
 * Shows control characters instead of obeying them, so that
 * a model or a tool can neither drive a terminal nor disguise a command.
 */
export function inert(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(
      /[^\P{Cc}\n\t]|[\u202A-\u202E\u2066-\u2069]/gu,
      (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
}
