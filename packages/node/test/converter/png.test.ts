import sharp from "sharp"
import { expect, it } from "vitest"
import { encodePng } from "../../src/converter/child/png.js"

const [WHITE, GREY, RED] = [0xffffffff, 0xff808080, 0xffff0010]

it("gives each page its own pixels, whatever was encoded before it", async () => {
  const pages = [
    { width: 3, channels: 3, pixels: [RED, GREY, RED, 0, RED, 0, RED, RED, RED] },
    { width: 2, channels: 1, pixels: [WHITE, WHITE, GREY, WHITE, WHITE, 0x00ffffff] },
    { width: 2, channels: 3, pixels: [GREY, WHITE, WHITE, WHITE, WHITE, RED] },
    { width: 1, channels: 1, pixels: [WHITE, WHITE, WHITE] }
  ]
  for (const { channels, pixels, width } of pages) {
    const image = sharp(encodePng({ width, height: 3, pixels: Int32Array.from([RED, ...pixels]).subarray(1) }))
    expect(await image.metadata()).toMatchObject({ width, height: 3, channels })
    const samples = pixels.flatMap((pixel) => [16, 8, 0].map((shift) => (pixel >> shift) & 0xff))
    expect([...(await image.toColourspace("srgb").raw().toBuffer())]).toEqual(samples)
  }
})
