/** Loads PDFium's WASM build, with a cap on its heap. */
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { init, type Methods } from "@embedpdf/pdfium"
import { Failure, overMemory } from "../failure.js"

/** The part of Emscripten's runtime that is used here. The heap's views are replaced whenever it grows. */
interface Runtime {
  readonly HEAPU8: Uint8Array
  readonly HEAP32: Int32Array
  readonly HEAPF32: Float32Array
  readonly wasmExports: { readonly malloc: (bytes: number) => number; readonly free: (pointer: number) => void }
  readonly UTF8ToString: (pointer: number) => string
  /** `signature` has a letter for the result and for each argument: `i` for a 32-bit value, `v` for none. */
  readonly addFunction: (callback: (...values: Array<never>) => unknown, signature: string) => number
}

export type Pdfium = Methods & { readonly pdfium: Runtime }

interface Imports {
  readonly env: { emscripten_resize_heap: (bytes: number) => boolean }
}

declare const WebAssembly: {
  readonly Module: new (binary: Uint8Array) => object
  readonly Instance: new (module: object, imports: Imports) => object
}

const MAX_HEAP_BYTES = 2 ** 31

/** When its heap cannot grow, PDFium draws a black or empty page and reports success. So a refusal throws instead. */
const capHeap = ({ env }: Imports, memoryMiB: number): void => {
  const grow = env.emscripten_resize_heap
  env.emscripten_resize_heap = (signedBytes) => {
    const bytes = signedBytes >>> 0
    if (bytes > memoryMiB * 2 ** 20) throw overMemory(memoryMiB)
    if (bytes > MAX_HEAP_BYTES) throw new Failure("memory_limit", "The PDF needs more than PDFium's maximum of 2 GiB.")
    if (!grow(bytes)) throw new Failure("converter_unavailable", "The system refused PDFium more memory.")
    return true
  }
}

export const load = async (memoryMiB: number): Promise<Pdfium> => {
  const binary = readFileSync(createRequire(import.meta.url).resolve("@embedpdf/pdfium/pdfium.wasm"))
  const module = new WebAssembly.Module(binary)
  const overrides = {
    instantiateWasm: (imports: Imports, receive: (instance: object) => object): object => {
      capHeap(imports, memoryMiB)
      return receive(new WebAssembly.Instance(module, imports))
    }
  }
  const library = (await init(overrides)) as unknown as Pdfium
  library.PDFiumExt_Init()
  return library
}

/** Copies 32-bit fields into a new struct on the heap. */
export const struct = ({ pdfium }: Pdfium, fields: ReadonlyArray<number>): number => {
  const pointer = pdfium.wasmExports.malloc(fields.length * 4)
  pdfium.HEAP32.set(fields, pointer >>> 2)
  return pointer
}

/** Lends `use` a block of the heap. */
export const withBlock = <A>({ pdfium }: Pdfium, bytes: number, use: (pointer: number) => A): A => {
  const pointer = pdfium.wasmExports.malloc(bytes)
  const result = use(pointer)
  pdfium.wasmExports.free(pointer)
  return result
}

/** A view that is valid until the next call into PDFium. */
export const view = ({ pdfium }: Pdfium, pointer: number, bytes: number): Buffer =>
  Buffer.from(pdfium.HEAPU8.buffer, pointer >>> 0, bytes >>> 0)
