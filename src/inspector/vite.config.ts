import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../../dist/inspector",
    emptyOutDir: true,
    // The page's policy allows no data: URL.
    assetsInlineLimit: 0,
    // The layout engine is one large file, which is loaded apart.
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
    rolldownOptions: { checks: { bundlerTimings: false } },
    license: { fileName: "licenses.txt" },
  },
});
