import { relative } from "node:path"
import type { Reporter, TestModule } from "vitest/node"
import { findPostgres } from "./cluster.mjs"

/** Names what a machine without Postgres left untested, so that a green run does not hide it. */
export const postgresReporter: Reporter = {
  onTestRunEnd(modules: ReadonlyArray<TestModule>) {
    if (findPostgres() !== undefined) return
    const skipped = modules.flatMap((module) =>
      [...module.children.allTests("skipped")].map((test) => `  ${relative(".", module.moduleId)} > ${test.fullName}`)
    )
    if (skipped.length === 0) return
    const remedy = process.env.DOCFLOW_TEST_DATABASE_URL
      ? "Tests that restart a server need its initdb on PATH."
      : "To run them, put initdb on PATH or set DOCFLOW_TEST_DATABASE_URL."
    console.log(`Postgres is not installed. These tests were skipped:\n${skipped.join("\n")}\n${remedy}\n`)
  }
}
