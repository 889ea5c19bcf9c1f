import { execFileSync } from "node:child_process"
import { randomUUID } from "node:crypto"
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Effect } from "effect"
import sharp from "sharp"
import { expect, vi } from "vitest"

const root = process.env.DOCFLOW_TEST_FOLDER

export const isPosix = process.platform !== "win32"

export const newFolder = () => {
  const folder = join(root, randomUUID())
  mkdirSync(folder)
  return folder
}

/** A file whose name, and whose claimed type, are no help. */
export const source = (content, name = "input.txt") =>
  Effect.promise(async () => {
    const [path, bytes] = [join(newFolder(), name), await content]
    writeFileSync(path, bytes)
    return { path, bytes: bytes.length, mediaType: "text/plain" }
  })

const NAMES = { "000": "black", "111": "white", "100": "red", "010": "green", "001": "blue" }

/** Positions are fractions of the width and height. */
export const look = ({ image }) =>
  Effect.promise(async () => {
    const { format, hasAlpha } = await sharp(image).metadata()
    expect({ format, hasAlpha }).toEqual({ format: "png", hasAlpha: false })
    const { data, info } = await sharp(image).raw().toBuffer({ resolveWithObject: true })
    const { width, height } = info
    const rgbAt = (x, y) => {
      const at = (Math.floor(y * height) * width + Math.floor(x * width)) * 3
      return [...data.subarray(at, at + 3)]
    }
    const colourAt = (x, y) =>
      NAMES[
        rgbAt(x, y)
          .map((value) => (value > 110 ? 1 : 0))
          .join("")
      ]
    /** The share of dark pixels in a vertical strip. */
    const ink = (left = 0, right = 1) => {
      let dark = 0
      for (let y = 0; y < height; y++) {
        for (let x = Math.floor(left * width); x < right * width; x++) if (data[(y * width + x) * 3] < 128) dark++
      }
      return dark / (height * width * (right - left))
    }
    return { size: [width, height], colourAt, rgbAt, ink }
  })

/** Processes that can still run: a zombie that waits for its parent does not count. */
const processes = () =>
  execFileSync("ps", ["-A", "-ww", "-o", "pid=,stat=,args="], { encoding: "utf8", maxBuffer: 2 ** 26 })
    .split("\n")
    .map((line) => ({ pid: Number.parseInt(line, 10), state: line.trim().split(/\s+/)[1], line }))
    .filter(({ state }) => state !== undefined && !state.startsWith("Z"))

export const running = (pids) => processes().flatMap(({ pid }) => (pids.includes(pid) ? [pid] : []))

/** The converter processes whose scratch folders are in `folder`. */
export const childrenIn = (folder) => processes().flatMap(({ pid, line }) => (line.includes(folder) ? [pid] : []))

export const withEnv = (variables) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
    }),
    () => Effect.sync(() => vi.unstubAllEnvs())
  )

/** Sends scratch folders to a new folder, for the rest of the scope. */
export const privateTmp = Effect.suspend(() => {
  const folder = newFolder()
  return Effect.as(withEnv({ TMPDIR: folder }), folder)
})

export const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 })
