import { readFileSync } from "node:fs"
import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"
import { postgresReporter } from "./test/support/postgres-reporter.js"

const { exports } = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"))

// Tests import the package by its public names, and get the source behind each.
const alias = Object.entries<string>(exports).map(([name, built]) => ({
  find: new RegExp(`^docflow${name.slice(1)}$`),
  replacement: fileURLToPath(new URL(built.replace("./dist/", "packages/").replace(/\.js$/, ".ts"), import.meta.url))
}))

export default defineConfig({
  resolve: { alias },
  test: {
    include: ["packages/*/test/**/*.test.ts", "test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    reporters: ["default", postgresReporter],
    // Many tests wait on processes and leases, so even two cores are better used by two files at a time.
    maxWorkers: Math.min(Math.max(availableParallelism() - 1, 2), 6),
    testTimeout: 120_000,
    hookTimeout: 120_000
  }
})
