import { Server } from "docflow/server"
import { Effect } from "effect"
import { expect, it } from "vitest"
import { cannotListen } from "../src/internal/listen.js"
import { test } from "./support.js"

// Root, and any user in most containers, may take a low port, so no real one is sure to be refused.
it("says what to do about a port that is not this user's to take", () => {
  const refusal = Object.assign(new Error("listen EACCES: permission denied 127.0.0.1:80"), { code: "EACCES" })
  expect(cannotListen({ host: "127.0.0.1", port: 80, graceMs: 0 }, refusal).message).toMatch(/port 80: .*above 1023/)
})

// The port is one that cannot be taken, so that nothing listens whichever way this goes.
test("takes an empty host, as from a blank variable, for loopback and not for every address", function* () {
  const error = yield* Effect.flip(Server.listen(Server.makeProbes(), { host: "", port: -1 }))
  expect(error.message).toContain("Cannot listen on 127.0.0.1,")
})
