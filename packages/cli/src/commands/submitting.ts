/** The commands that take files in. */
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import { Previews } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Installation from "../installation.js"
import { submitFiles } from "../intake/submit.js"
import { uploadOf } from "../intake/upload.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import {
  type AnyCommand,
  authorFlag as by,
  clientFor,
  documentArgument,
  optional,
  parsed,
  pathsArgument,
  switchFlag,
  tenantFlag,
  textFlag
} from "./definition.js"

const tenant = textFlag("tenant", "T", "The tenant that the documents belong to")

export const pages = optional(
  parsed("pages", Previews.EXPECTED.pages, (text) => (Schema.is(Previews.Pages)(text) ? text : undefined)),
  "all",
  "Also preview each page: all, or a range such as 2-9"
)

export const processFiles: AnyCommand = Command.make(
  "process",
  { paths: pathsArgument, out: textFlag("out", "DIR", "Copy the previews there, with an index.csv"), pages, tenant },
  (request) =>
    Effect.flatMap(
      Effect.promise(() => import("../intake/process.js")),
      ({ processFiles }) => processFiles(request)
    )
).pipe(Command.withDescription("Submit files and work until they end; run again, it resumes"))

export const submit: AnyCommand = Command.make(
  "submit",
  {
    paths: pathsArgument,
    key: textFlag("key", "K", "For one file: the same key and bytes give the same document"),
    tenant,
    ref: textFlag("ref", "R", "Your own reference, returned in notifications"),
    pages,
    wait: switchFlag("wait", "Wait until a worker has ended them")
  },
  submitFiles
).pipe(Command.withDescription("Accept files, for a worker to process"))

export const replace: AnyCommand = Command.make(
  "replace",
  { doc: documentArgument, tenant: tenantFlag, pages, file: Args.text({ name: "file" }), by },
  Effect.fnUntraced(function* ({ doc, tenant, pages, file, by }) {
    const upload = yield* uploadOf(file)
    const document = yield* (yield* clientFor(tenant)).replace(doc, { ...upload, pages, ...by })
    yield* Output.result({ ...document, file }, Views.accepted(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Start a document's next input version"))
