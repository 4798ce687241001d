import { parse, resolve } from "node:path";
import { defineConfig, type EnvironmentOptions, minifySync, type Plugin, type Rolldown } from "vite";
import manifest from "../package.json" with { type: "json" };

const DEPENDENCIES = Object.keys(manifest.dependencies);
/** A program starts sooner with refold's own copy of these, which is one file and lacks what refold does not use. */
const IN_LIBRARY = ["zod"];
const IN_BINARY = [...IN_LIBRARY, "@electric-sql/pglite", "immer", "openai", "xstate"];

function bundle(
  outDir: string,
  input: Record<string, string>,
  bundled: string[],
  { output, ...more }: Rolldown.RolldownOptions = {},
): EnvironmentOptions {
  return {
    consumer: "server",
    resolve: {
      noExternal: true,
      external: [...DEPENDENCIES.filter((name) => !bundled.includes(name)), "react"],
    },
    build: {
      target: "node20",
      outDir,
      minify: false,
      license: { fileName: "licenses.txt" },
      rolldownOptions: {
        input,
        preserveEntrySignatures: "strict",
        // Each entry point and command takes only what it uses from the engine's front door.
        treeshake: {
          moduleSideEffects: (id) => id.includes("/node_modules/") || id.includes("/dist/src/cli/"),
        },
        output: { chunkFileNames: "[name]-[hash].js", comments: { jsdoc: false }, ...output },
        // An entry point keeps its "use client", and a test sees to that. PGlite has an `eval` for extensions.
        checks: { bundlerTimings: false, eval: false, moduleLevelDirective: false },
        ...more,
      },
    },
  };
}

const library = {
  index: "dist/src/index.js",
  testing: "dist/src/testing.js",
  "ai-sdk": "dist/src/ai-sdk/index.js",
  http: "dist/src/http/index.js",
  react: "dist/src/react/index.js",
  machines: "dist/machines/index.js",
  // Started by its path, as a process of its own.
  wrapper: "dist/src/tools/shell/wrapper.js",
};

/** Whether an entry point imports the module statically. */
function isNeededBy(entry: string, id: string, context: Rolldown.ChunkingContext): boolean {
  const importers = new Set([id]);
  for (const one of importers)
    for (const next of context.getModuleInfo(one)?.importers ?? []) importers.add(next);
  return importers.has(resolve(entry)) && id !== resolve(entry);
}

/** What `import "refold"` needs is one chunk, and not 50. What a browser or the wrapper needs of it stays apart. */
const groups: Rolldown.CodeSplittingGroup[] = [
  {
    name: (id, context) =>
      isNeededBy(library.index, id, context) &&
      [library.react, library.machines, library.wrapper].some((entry) => isNeededBy(entry, id, context))
        ? parse(id).name
        : null,
    priority: 1,
  },
  { name: (id, context) => (isNeededBy(library.index, id, context) ? "core" : null) },
];

// The store has a fixed name, so that the torture run can watch the binary's commits.
const program = { program: "dist/src/cli/program.js", store: "dist/src/store/store.js" };

/** The binary's chunks are no ES modules, and src/cli/code-cache.ts gives them what they lack. */
const asScripts: Plugin = {
  name: "as-scripts",
  transform(code, id) {
    // PGlite finds its files beside its own.
    const own = id.includes("/@electric-sql/pglite/") ? "@electric-sql/pglite" : "./program.cjs";
    return code
      .replaceAll("import.meta.url", `urlOf("${own}")`)
      .replaceAll("import(pathToFileURL(", "importModule(pathToFileURL(");
  },
};

const launcher = bundle(
  "dist/bin",
  { refold: "dist/src/cli/bin.js", "code-cache": "dist/src/cli/code-cache.js" },
  [],
);

/**
 * The largest chunks are nearly all other packages' code, and would take 3 MB more. refold's own stay readable in a stack
 * trace, and XState's text must stay as it is, since a machine's digest takes it in.
 */
const minifyPackages: Plugin = {
  name: "minify-packages",
  generateBundle(_options, files) {
    for (const chunk of Object.values(files)) {
      if (chunk.type !== "chunk" || chunk.code.length < 200_000) continue;
      const own = Object.entries(chunk.modules).filter(([id]) => !/\/node_modules\/(?!xstate\/)/.test(id));
      const ownLength = own.reduce((sum, [, { renderedLength }]) => sum + renderedLength, 0);
      if (ownLength > chunk.code.length / 10) continue;
      chunk.code = minifySync(chunk.fileName, chunk.code, {
        compress: false,
        mangle: { keepNames: true },
      }).code;
    }
  },
};

/** BullMQ's Lua is for Redis. */
const withoutLua: Plugin = {
  name: "without-lua",
  load: (id) => (id.endsWith("/bullmq/dist/esm/scripts/index.js") ? "export {};" : null),
};

/**
 * The library and the binary are what tsc wrote, in a few files, since loading hundreds of modules is slow.
 * A package in `devDependencies` is bundled, and one in `dependencies` is installed.
 */
export default defineConfig({
  logLevel: "warn",
  plugins: [withoutLua, minifyPackages],
  // BullMQ's serialiser, without its native addon.
  resolve: { alias: [{ find: /^msgpackr$/, replacement: "msgpackr/pack" }] },
  environments: {
    library: bundle("dist/lib", library, IN_LIBRARY, {
      output: { codeSplitting: { groups } },
    }),
    program: bundle("dist/bin", program, IN_BINARY, {
      plugins: [asScripts],
      output: {
        format: "cjs",
        entryFileNames: "[name].cjs",
        chunkFileNames: "[name]-[hash].cjs",
        dynamicImportInCjs: false,
      },
    }),
    launcher: { ...launcher, build: { ...launcher.build, emptyOutDir: false, license: false } },
  },
  builder: {
    async buildApp({ build, environments: { library, program, launcher } }) {
      await Promise.all([build(library), build(program).then(() => build(launcher))]);
    },
  },
});
