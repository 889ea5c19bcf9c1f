import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import { Api } from "../api/Api.js"
import { Order } from "../api/deadLetters.js"
import { Examining } from "../api/diagnosis.js"
import { act, call, named, within } from "./calling.js"

export const diagnosis = HttpApiBuilder.group(Api, "diagnosis", (handlers) =>
  handlers
    .handle("overview", ({ urlParams: { spanMs, stepMs } }) =>
      call(({ overview }) => overview({ span: spanMs, step: stepMs }))
    )
    .handle("whyDocument", ({ path, urlParams }) => call(({ why }) => why(path.document), urlParams))
    .handle("whyJob", ({ path }) => call(({ why }) => why(path.job)))
    .handle("summary", ({ urlParams }) => call(({ summary }) => summary(urlParams), urlParams))
    .handle("verify", ({ path, urlParams }) => call(({ verify }) => verify(path.document), urlParams))
    .handle("health", () => call(({ health }) => health))
    .handleRaw("doctor", () => act(Examining, ({ doctor }, options) => doctor(options)))
    .handle("workers", () => call(({ workers }) => workers).pipe(named("workers")))
    .handle("actions", ({ urlParams }) => call(({ actions }) => actions(urlParams)))
)

export const deadLetters = HttpApiBuilder.group(Api, "deadLetters", (handlers) =>
  handlers
    .handle("list", ({ urlParams }) => call(({ deadLetters }) => deadLetters.list(urlParams), urlParams))
    .handle("stats", ({ urlParams }) => call(({ deadLetters }) => deadLetters.stats(urlParams), urlParams))
    .handle("show", ({ path, urlParams }) => call(({ deadLetters }) => deadLetters.show(path.letter), urlParams))
    .handleRaw("retry", () => act(Order, (docflow, order) => within(docflow, order).deadLetters.retry(order)))
    .handleRaw("remove", () => act(Order, (docflow, order) => within(docflow, order).deadLetters.remove(order)))
)
