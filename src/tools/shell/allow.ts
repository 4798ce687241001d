/** A plain word, or a quoted one in which the shell expands nothing. */
const WORD = /(?:[\p{L}\p{N}_@%+=:,./^~*-]|'[^']*'|"[^"$`\\!]*")+/uy;

/** The words of a simple command. Undefined for anything that chains, redirects or substitutes. */
function wordsOf(command: string): string[] | undefined {
  const words: string[] = [];
  const text = command.trim();
  for (let at = 0; at < text.length; ) {
    WORD.lastIndex = at;
    const word = WORD.exec(text)?.[0];
    if (!word) return undefined;
    words.push(word);
    at += word.length;
    while (text[at] === " " || text[at] === "\t") at += 1;
  }
  return words;
}

/** A rule covers the very same command, and a simple command that starts with its words. */
export function isAllowed(command: string, rules: readonly string[]): boolean {
  if (rules.includes(command.trim())) return true;
  const words = command.length < 10_000 ? wordsOf(command) : undefined;
  return (
    words !== undefined && rules.some((rule) => wordsOf(rule)?.every((word, index) => word === words[index]))
  );
}
