import { defineConfig } from "vitest/config";

/** These replace a module, so they need a process of their own. */
const MOCKING = ["test/formats/changed-chart.test.ts"];

export default defineConfig({
  test: {
    setupFiles: ["test/support/setup.ts"],
    // Each worker starts processes of its own, and a database in each takes a core for a moment.
    maxWorkers: 2,
    unstubEnvs: true,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      // Loading the engine and a database for each file would take longer than most files' tests.
      {
        extends: true,
        test: {
          name: "shared",
          include: ["test/**/*.test.ts"],
          exclude: [...MOCKING, "**/node_modules"],
          isolate: false,
        },
      },
      { extends: true, test: { name: "alone", include: MOCKING } },
    ],
  },
});
