// Photographs every page of the dashboard: node scripts/screenshots.mjs <folder>. With no folder it only serves them.
import { randomUUID } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { runMain } from "@effect/platform-node/NodeRuntime"
import { Telemetry } from "docflow"
import { Server } from "docflow/server"
import { Effect, Logger, LogLevel, Redacted } from "effect"
import { photograph } from "./screenshots/camera.mjs"
import { makeClock } from "./screenshots/clock.mjs"
import { layer, MINUTES, seed } from "./screenshots/seed.mjs"

const [folder] = process.argv.slice(2)
const blobs = mkdtempSync(join(tmpdir(), "docflow-screenshots-"))
process.on("exit", () => rmSync(blobs, { recursive: true, force: true }))
const { clock, skip } = makeClock((MINUTES * 60 + 20) * 1000)

Effect.gen(function* () {
  yield* seed(skip)
  const token = randomUUID()
  const url = yield* Server.listen(Server.make({ adminToken: Redacted.make(token) }), { port: 0, grace: 0 })
  console.log(`${url}/#token=${token}`)
  yield* folder ? Effect.promise(() => photograph(url, token, folder)) : Effect.never
}).pipe(
  Effect.scoped,
  Effect.provide(layer(blobs)),
  Effect.withClock(clock),
  Effect.provideService(Telemetry.LogOutcomes, false),
  Logger.withMinimumLogLevel(LogLevel.Warning),
  runMain
)
