import { defineConfig } from "vitest/config";

/** These replace a module, so they need a process of their own. */
const MOCKING = ["test/formats/changed-chart.test.ts"];

export default defineConfig({
  test: {
    setupFiles: ["test/support/setup.ts"],
    // Each worker starts processes of its own. On 2 cores, a third fills the time that the others wait.
    maxWorkers: 3,
    // Node would parse extra certificates at each of its hundreds of starts. Only an install needs them.
    env: { NODE_EXTRA_CA_CERTS: "", INSTALL_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS ?? "" },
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
