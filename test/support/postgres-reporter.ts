import { relative } from "node:path"
import type { Reporter, TestModule } from "vitest/node"
import { findPostgres } from "./cluster.mjs"
import { findPgBouncer } from "./pooler.mjs"
import { findWeed } from "./seaweed.mjs"

/** Names what a machine without Postgres, PgBouncer or SeaweedFS left untested, so that a green run does not hide it. */
export const postgresReporter: Reporter = {
  onTestRunEnd(modules: ReadonlyArray<TestModule>) {
    const forPostgres = process.env.DOCFLOW_TEST_DATABASE_URL
      ? "Tests that restart a server need its initdb on PATH."
      : "Put initdb on PATH or set DOCFLOW_TEST_DATABASE_URL."
    const missing = [
      ...(findPostgres() ? [] : [`Postgres is not installed. ${forPostgres}`]),
      ...(findPgBouncer() ? [] : ["PgBouncer is not installed. Put pgbouncer on PATH."]),
      ...(findWeed() ? [] : ["SeaweedFS, the S3 server, is not installed. Put weed on PATH or set DOCFLOW_TEST_WEED."])
    ]
    if (missing.length === 0) return
    const skipped = modules.flatMap((module) =>
      [...module.children.allTests("skipped")].map((test) => `  ${relative(".", module.moduleId)} > ${test.fullName}`)
    )
    if (skipped.length === 0) return
    console.log(`These tests were skipped:\n${skipped.join("\n")}\n${missing.join("\n")}\n`)
  }
}
