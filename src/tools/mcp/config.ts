import { z } from "zod";

const texts = z.record(z.string(), z.string());

export const mcpServer = z
  .strictObject({
    type: z
      .enum(["stdio", "http", "streamable-http", "streamableHttp"], {
        error: "must be stdio or http. For a server that offers sse, give its streamable HTTP URL",
      })
      .describe("stdio or http. It follows from command or url."),
    command: z.string().min(1).describe("The program that serves over stdio."),
    args: z.array(z.string()).describe("The program's arguments."),
    env: texts.describe("Variables for the program, which inherits few."),
    cwd: z.string().min(1).describe("The folder that the program starts in."),
    url: z.string().min(1).describe("A streamable HTTP endpoint."),
    headers: texts.describe("Sent with each HTTP request."),
    timeoutSeconds: z.number().positive().max(86_400).describe("How long a call may be silent."),
    disabled: z.boolean().describe("Leave the server out."),
    description: z.string().describe("A note for whoever reads the config."),
  })
  .partial()
  .superRefine(({ type, command, url, args, env, cwd, headers }, context) => {
    if ((command === undefined) === (url === undefined)) context.addIssue("needs either a command or a url");
    else if (command && (headers || (type ?? "stdio") !== "stdio"))
      context.addIssue("has a command, so it takes no headers and its type is stdio");
    else if (url && (args || env || cwd || type === "stdio"))
      context.addIssue("has a url, so it takes no args, env or cwd and its type is http");
    else if (url && !/^(https?:\/\/|\$\{)/.test(url))
      context.addIssue("needs a url such as http://localhost:3001/mcp");
  });
export type McpServer = z.infer<typeof mcpServer>;

const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g;
const SECRET_NAME = /(key|token|secret|pass(word|wd)?|pat|auth(orization)?|credential|cookie)s?($|[_-])/i;
const PATH = /^(\.{0,2}\/|~\/)/;

export interface Expanded {
  server: McpServer;
  /** Variables that it names and that are not set. */
  unset: string[];
  secrets: [name: string, value: string][];
}

/**
 * Puts in the values of `${NAME}` and `${NAME:-default}`. Only what is named like a secret counts as
 * one, since redacting a value such as the home folder would garble every path in the log.
 */
export function expandServer(name: string, given: McpServer, variables: NodeJS.ProcessEnv): Expanded {
  const unset = new Set<string>();
  const secrets: Expanded["secrets"] = [];
  const note = (key: string, value: string, label: string): void => {
    const secret = secretIn(key, value);
    if (secret !== undefined) secrets.push([passwordIn(value) ? `${name}.${key}` : label, secret]);
  };
  const expand = (text: string): string =>
    text.replace(VARIABLE, (_whole, variable: string, fallback: string | undefined) => {
      const value = variables[variable] || (fallback ?? variables[variable]);
      if (value === undefined) unset.add(variable);
      else note(variable, value, variable);
      return value ?? "";
    });
  const expandAll = (values: Record<string, string> = {}): Record<string, string> => {
    const entries = Object.entries(values).map(([key, value]) => [key, expand(value)] as const);
    for (const [key, value] of entries) note(key, value, `${name}.${key}`);
    return Object.fromEntries(entries);
  };
  const server: McpServer = {
    ...given,
    command: given.command && expand(given.command),
    args: given.args?.map(expand),
    cwd: given.cwd && expand(given.cwd),
    url: given.url && expand(given.url),
    env: expandAll(given.env),
    headers: expandAll(given.headers),
  };
  return { server, unset: [...unset], secrets };
}

/**
 * A server as another program gives it. Its values come expanded, with no variable's name to go by, so
 * what looks random is a secret too. What stands in `recorded` is not: a run needs its settings whole.
 */
export function literalServer(name: string, server: McpServer, recorded: string): Expanded {
  const secrets = Object.entries({ ...server.env, ...server.headers }).flatMap(([key, value]) =>
    [secretIn(key, value) ?? randomPartsOf(value)]
      .flat()
      .filter((secret) => !recorded.includes(secret))
      .map((secret): [string, string] => [`${name}.${key}`, secret]),
  );
  return { server, unset: [], secrets };
}

function secretIn(key: string, value: string): string | undefined {
  const isNamedSo = SECRET_NAME.test(key) && !PATH.test(value) && !/^https?:/.test(value);
  return passwordIn(value) ?? (isNamedSo ? withoutScheme(value) : undefined);
}

/** Long words of both cases with digits strewn in. A name has its digits in one place, and an id or a digest has one case. */
function randomPartsOf(value: string): string[] {
  const words = PATH.test(value) ? [] : (value.match(/[A-Za-z\d]{20,}/g) ?? []);
  return words.filter((word) => [/[a-z]/, /[A-Z]/, /\d\D+\d/].every((sign) => sign.test(word)));
}

function passwordIn(url: string): string | undefined {
  return /^[\w+]+:\/\/[^/:@]*:([^/@]+)@/.exec(url)?.[1];
}

function withoutScheme(credential: string): string {
  return credential.replace(/^(Bearer|Basic|Token) +/i, "");
}
