import type { Converter } from "docflow"

type Reason = Converter.ConverterError["reason"]

/** A failure whose cause is known, and whose message holds nothing from the document. */
export class Failure extends Error {
  constructor(
    readonly reason: Reason,
    message: string
  ) {
    super(message)
  }
}

export const SETTINGS = {
  deadline: "DOCFLOW_CONVERTER_DEADLINE_SECONDS",
  memoryMiB: "DOCFLOW_CONVERTER_MEMORY_MIB",
  maxPixels: "DOCFLOW_CONVERTER_MAX_PIXELS",
  maxOutputBytes: "DOCFLOW_CONVERTER_MAX_OUTPUT_BYTES",
  processes: "DOCFLOW_CONVERTER_PROCESSES",
  libreOffice: "DOCFLOW_LIBREOFFICE",
  confineLibreOffice: "DOCFLOW_CONFINE_LIBREOFFICE"
} as const

export const overMemory = (memoryMiB: number): Failure =>
  new Failure("memory_limit", `The conversion needs more than ${memoryMiB} MiB of memory. Raise ${SETTINGS.memoryMiB}.`)

export const overOutput = (maxOutputBytes: number): Failure =>
  new Failure(
    "output_limit",
    `The output is over the limit of ${maxOutputBytes} bytes. Raise ${SETTINGS.maxOutputBytes}.`
  )

/** For errors about the machine or the installation, whose messages cannot quote a document. */
export const unavailable = (what: string, cause: unknown): Failure => {
  const [detail] = (cause instanceof Error ? cause.message : String(cause)).split("\n")
  return new Failure("converter_unavailable", `${what}: ${detail}`)
}

/** Loads a part of the converter on first use. */
export const lazily = <A>(name: string, load: () => Promise<A>): (() => Promise<A>) => {
  let loading: Promise<A> | undefined
  return () => {
    loading ??= load().catch((error: unknown) => {
      throw error instanceof Failure
        ? error
        : unavailable(`Cannot load ${name} (reinstall docflow if this lasts)`, error)
    })
    return loading
  }
}
