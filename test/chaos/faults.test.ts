// The scenarios mostly wait for leases and timeouts, so they run side by side, and for that they must share a file.
import "./scenarios/workers.js"
import "./scenarios/rescue.js"
import "./scenarios/postgres.js"
import "./scenarios/connections.js"
import "./scenarios/contention.js"
import "./scenarios/converters.js"
import "./scenarios/embedded.js"
import "./scenarios/disks.js"
import "./scenarios/soak.js"
import { afterAll } from "vitest"
import { stopSharedServer } from "./support/suite.js"

afterAll(stopSharedServer)
