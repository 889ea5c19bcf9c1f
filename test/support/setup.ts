import { setImmediate } from "node:timers/promises"
import { afterEach } from "vitest"

// Tests that never wait would keep the runner's messages unread for a whole file, and after a minute that fails the run.
afterEach(() => setImmediate())
