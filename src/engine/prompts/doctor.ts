/** The shortest exchange that shows that a model answers. */
export const PROBE = { system: "This is a connection test.", user: "Reply with the word OK." };
