import { actions } from "./audit.js"
import { cleaning } from "./cleaning.js"
import { cron } from "./cron.js"
import { deadLetters } from "./deadLetters.js"
import type { AnyCommand } from "./definition.js"
import { demo } from "./demo.js"
import { diagnosis } from "./diagnosis.js"
import { events } from "./events.js"
import { jobs } from "./jobs.js"
import { queues } from "./queues.js"
import { attempts, list, status } from "./reading.js"
import { doctor, reprocess, verify } from "./repair.js"
import { serve } from "./serve.js"
import { cancel, retry } from "./steering.js"
import { processFiles, replace, submit } from "./submitting.js"
import { tokens } from "./tokens.js"
import { forgetWebhook, migrate, move } from "./upkeep.js"
import { work } from "./work.js"

/** In the order of the help. A subcommand stands after its parent. */
export const commands: ReadonlyArray<AnyCommand> = [
  processFiles,
  submit,
  replace,
  work,
  serve,
  status,
  attempts,
  list,
  cancel,
  retry,
  events,
  ...diagnosis,
  ...deadLetters,
  ...queues,
  ...jobs,
  ...cron,
  actions,
  ...tokens,
  ...cleaning,
  verify,
  reprocess,
  doctor,
  migrate,
  move,
  forgetWebhook,
  demo
]
