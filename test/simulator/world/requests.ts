/** What applications and operators ask of a process. */
import * as Effect from "effect/Effect"
import { describeAction, type Order, QUEUE, type Request, type Steering } from "../history.js"
import { outcomeOf } from "../ports/call.js"
import { type Cluster, type Errand, isOutage } from "./cluster.js"
import type { Services } from "./process.js"
import { bytesOf, digestOf, SECRET, type World } from "./world.js"

const uploadOf = (world: World, content: string) => {
  const bytes = bytesOf(content)
  world.contents.set(digestOf(bytes), content)
  return { filename: `${SECRET}.pdf`, content: bytes }
}

const startOf = (order: Order) => {
  const { delay, priority, tenant, unique: key } = order
  const states = key === "kept by failures" ? (["queued", "running", "failed"] as const) : undefined
  return { input: order, delay, priority, tenant, unique: key && { key, states } }
}

const enqueue = (orders: ReadonlyArray<Order>, { engine, jobs }: Services) => {
  const workflow = orders[0]?.items === undefined ? jobs().chore : jobs().batch
  const [only, ...more] = orders.map(startOf)
  if (only === undefined || more.length > 0) return engine.startMany(workflow, orders.map(startOf))
  const { input, ...options } = only
  return Effect.map(engine.start(workflow, input, options), (started) => [started])
}

export const steer = (steering: Steering, services: Services) =>
  Effect.flatMap(services.queues, (queues) => {
    if (typeof steering === "string") return queues[steering](QUEUE)
    return "scale" in steering ? queues.scale(QUEUE, steering.scale) : queues.limit(QUEUE, steering.limits)
  })

export const makeRequests = (world: World, cluster: Cluster) => {
  const documents = new Map<string, string>()
  const runs = new Map<string, string>()

  const carryOut = (request: Request, services: Services): ReturnType<Errand["run"]> => {
    const { docflow, engine, tasks } = services
    const { subject } = request
    const document = documents.get(subject) ?? subject
    const run =
      runs.get(subject) ??
      [...world.database.runs.values()].find(({ run }) => (run.input as Order).name === subject)?.run.id
    switch (request.do) {
      case "submit": {
        const upload = uploadOf(world, request.content)
        const digest = request.declared ? digestOf(upload.content) : undefined
        return Effect.tap(docflow.submit({ ...upload, digest, key: request.keyed ? subject : undefined }), (accepted) =>
          documents.set(subject, accepted.document.document)
        )
      }
      case "replace":
        return docflow.replace(document, uploadOf(world, request.content))
      case "start":
        return Effect.tap(engine.start(tasks(), subject, { key: subject }), (started) => runs.set(subject, started.run))
      case "enqueue":
        return enqueue(request.orders, services)
      case "steer":
        return steer(request.steering, services)
      default:
        return run === undefined ? docflow[request.do](document) : engine[request.do](run)
    }
  }

  /** An application sends a request that has a key again, until it has an answer. */
  const ask = (request: Request) => {
    const repeatable = request.do === "start" || (request.do === "submit" && request.keyed)
    const errand = (delayMs: number): Errand => ({
      repeatable,
      run: (services) => {
        const attempt = Effect.suspend(() => carryOut(request, services))
        return delayMs > 0 ? Effect.delay(attempt, delayMs) : attempt
      },
      done: (exit) => {
        world.say(request.by, () => `${describeAction(request)}: ${outcomeOf(exit)}`)
        world.announce("answered", { request, exit })
        if (repeatable && isOutage(exit)) cluster.ask(request.by, errand(500))
      }
    })
    world.announce("asked", request)
    cluster.ask(request.by, errand(0))
  }
  return ask
}
