import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    setupFiles: ["test/support/setup.ts"],
    // Each worker starts processes of its own, and a database in each takes a core for a moment.
    maxWorkers: 2,
    // Loading the engine and a database for each file would take longer than most files' tests.
    isolate: false,
    unstubEnvs: true,
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
