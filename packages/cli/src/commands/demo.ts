import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import type { AnyCommand } from "./definition.js"

export const demo: AnyCommand = Command.make("demo", {}, () =>
  Effect.flatMap(
    Effect.promise(() => import("../demo/demo.js")),
    ({ runDemo }) => runDemo
  )
).pipe(Command.withDescription("Kill a worker in mid-job, and show that nothing is lost or doubled"))
