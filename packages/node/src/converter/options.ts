/** The budgets that every pooled converter works under. */
import { availableParallelism } from "node:os"
import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"

export interface Options {
  /** For one call, from when a process takes it. Default 60 seconds. */
  readonly deadline?: Duration.DurationInput | undefined
  /** For one process, Node's own memory included. Default 1024, and at least 128. */
  readonly memoryMiB?: number | undefined
  /** Width times height of an image file. Default 300 million. */
  readonly maxPixels?: number | undefined
  /** Of one preview. Default 16 MiB. */
  readonly maxOutputBytes?: number | undefined
  /** Previews made at once. One more process serves the cheap calls. Default: the number of cores, up to 8. */
  readonly processes?: number | undefined
  /** The path of LibreOffice's `soffice`, or false to use none. By default it is looked for. */
  readonly libreOffice?: string | false | undefined
  /** With false, LibreOffice can read what the worker can, and a document may show that in its preview. Default true. */
  readonly confineLibreOffice?: boolean | undefined
}

const Count = Schema.Int.pipe(Schema.positive())
export const MemoryMiB = Schema.Int.pipe(Schema.greaterThanOrEqualTo(128))

const Budgets = Schema.Struct({
  deadline: Schema.DurationFromSelf.pipe(Schema.greaterThanDuration(0)),
  memoryMiB: MemoryMiB,
  maxPixels: Count,
  maxOutputBytes: Count,
  processes: Count,
  libreOffice: Schema.Union(Schema.String, Schema.Literal(false), Schema.Undefined),
  confineLibreOffice: Schema.Boolean
})
export type Budgets = typeof Budgets.Type

/** Throws on an option that is out of range. */
export const budgetsOf = (options: Options): Budgets =>
  Schema.decodeSync(Budgets)({
    deadline: Duration.decode(options.deadline ?? "60 seconds"),
    memoryMiB: options.memoryMiB ?? 1024,
    maxPixels: options.maxPixels ?? 300_000_000,
    maxOutputBytes: options.maxOutputBytes ?? 16 * 2 ** 20,
    processes: options.processes ?? Math.min(availableParallelism(), 8),
    libreOffice: options.libreOffice,
    confineLibreOffice: options.confineLibreOffice ?? true
  })
