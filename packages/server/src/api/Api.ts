/** Every route, from which the router and the OpenAPI description are both made. */
import * as HttpApi from "@effect/platform/HttpApi"
import { about, probes } from "./about.js"
import { deadLetters } from "./deadLetters.js"
import { diagnosis } from "./diagnosis.js"
import { documents } from "./documents.js"
import { cron, jobs, queues } from "./engine.js"
import { events } from "./events.js"
import { AtAnyStatus } from "./Problem.js"
import { upkeep } from "./upkeep.js"
import { uploads } from "./uploads.js"

/** For `HttpApiClient.make`, which derives a typed client from it. */
export class Api extends HttpApi.make("docflow")
  .add(documents)
  .add(uploads)
  .add(events)
  .add(deadLetters)
  .add(diagnosis)
  .add(upkeep)
  .add(jobs)
  .add(queues)
  .add(cron)
  .add(about)
  .add(probes)
  .addError(AtAnyStatus) {}
