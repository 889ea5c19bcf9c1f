import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { describeAction } from "../history.js"
import type { Check } from "./check.js"

/** That every run ends, and that no process does, is checked where time passes and where processes are kept. */
export const noDefect: Check = {
  guarantee: "progress",
  watch: (_world, demand) => ({
    answered: ({ exit, request }) => {
      if (Exit.isSuccess(exit)) return
      demand(Cause.isFailure(exit.cause), () => `${describeAction(request)} died: ${Cause.pretty(exit.cause)}`)
    },
    stored: ({ call, exit }) => {
      const refusal = Exit.isFailure(exit) && Cause.pretty(exit.cause)
      demand(!refusal || refusal.startsWith("LeaseClosed"), () => `The store refused a ${call.op}: ${refusal}`)
    }
  })
}
