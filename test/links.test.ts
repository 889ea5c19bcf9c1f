/** Every relative link in the Markdown leads to a file, and every anchor to one of that file's headings. */
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { expect, it } from "vitest"

const root = new URL("..", import.meta.url)
const pages = ["", "docs/", "examples/", "bench/"].flatMap((folder) =>
  readdirSync(new URL(folder, root))
    .filter((name) => name.endsWith(".md"))
    .map((name) => folder + name)
)

const prose = (file: URL) => readFileSync(file, "utf8").replace(/^```.*?^```/gms, "")

// As GitHub makes them.
const anchors = (file: URL) =>
  [...prose(file).matchAll(/^#+ (.*)$/gm)].map(
    ([, heading]) =>
      `#${heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-")}`
  )

it.each(pages)("the links of %s resolve", (page) => {
  const file = new URL(page, root)
  const broken = [...prose(file).matchAll(/\]\(([^)\s]+)\)/g)]
    .map(([, link]) => link)
    .filter((link) => {
      const target = new URL(link, file)
      if (target.protocol !== "file:") return false
      // Of two headings with one name, a link can reach only the first.
      return (
        !existsSync(target) || (target.hash !== "" && anchors(target).filter((a) => a === target.hash).length !== 1)
      )
    })
  expect(broken).toEqual([])
})

it("the README lists every page of the manual", () => {
  const readme = prose(new URL("README.md", root))
  expect(pages.filter((page) => page.startsWith("docs/") && !readme.includes(`](${page})`))).toEqual([])
})
