import { readFileSync } from "node:fs"
import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"
import { BaseSequencer, type TestSpecification } from "vitest/node"
import { postgresReporter } from "./test/support/postgres-reporter.js"

const { exports } = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"))

// Tests import the package by its public names, and get the source behind each.
const alias = Object.entries<string>(exports).map(([name, built]) => ({
  find: new RegExp(`^docflow${name.slice(1)}$`),
  replacement: fileURLToPath(new URL(built.replace("./dist/", "packages/").replace(/\.js$/, ".ts"), import.meta.url))
}))

/** These take minutes. Begun last, one would leave the other cores idle. */
const LONG = /(packaging|histories|crash-points|chaos.faults|office-previews|samples|conformance|lifecycle)\.test\.ts$/

class LongFirst extends BaseSequencer {
  override async sort(files: Array<TestSpecification>) {
    const isLong = ({ moduleId }: TestSpecification) => Number(LONG.test(moduleId))
    return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a))
  }
}

// Many tests wait on processes and leases, so even two cores are better used by three files at a time.
const workers = Math.min(Math.max(availableParallelism() - 1, 3), 6)

export default defineConfig({
  resolve: { alias },
  test: {
    include: ["packages/*/test/**/*.test.ts", "test/**/*.test.ts"],
    // Loading Effect and the sources afresh would cost each file two seconds. So a test must undo what it changes.
    isolate: false,
    globalSetup: "test/support/global-setup.ts",
    reporters: ["default", postgresReporter],
    maxWorkers: workers,
    sequence: { sequencer: LongFirst },
    testTimeout: 120_000,
    hookTimeout: 120_000
  }
})
