/** Poppler's programs in two places: `pdftoppm` makes the previews of PDFs, and a stage lists their fonts with `pdffonts`. */
import { readFileSync } from "node:fs"
import { defineStages, open, Retry, runTool, type Tools } from "docflow/promise"

const tools: Tools = {
  transform: "pdftoppm-v1",
  preview: ({ mediaType, path }, { page, size }) =>
    mediaType === "application/pdf"
      ? {
          command: "pdftoppm",
          args: ["-png", "-cropbox", "-singlefile", "-f", `${page}`, "-scale-to", `${size}`, path, "page"],
          output: "page.png",
          // Code 1 is also a file that cannot be read, so it is no verdict on the document.
          exits: { 1: "converter_unavailable", 2: "converter_unavailable", 3: "encrypted_unsupported" }
        }
      : undefined
}

const stages = defineStages().stage("fonts", {
  run: async ({ localFile, publish, results, signal }) => {
    if (results.validate.mediaType !== "application/pdf") return
    await publish("fonts.txt", async () => {
      const exits = { 1: new Retry({ reason: "pdf_not_opened" }) }
      const { output } = await runTool({ command: "pdffonts", args: [await localFile()], exits }, { signal })
      return output
    })
  }
})

// An installation keeps its stages for every later process, so this example has a home of its own.
const docflow = await open({ home: ".docflow/pdftoppm", tools, stages, previewFormat: "webp" })
docflow.work()
const content = readFileSync(
  process.argv[2] ?? new URL("fixtures/samples/invoice.pdf", import.meta.resolve("docflow/package.json"))
)
const { document } = await docflow.submit({ filename: "invoice.pdf", content, pages: "all" })
const { artifacts, state } = await docflow.wait(document.document)
console.log([state, ...artifacts.map(({ key }) => key)].join("\n"))
await docflow.close()
