/** The commands, with a converter that makes no previews while OUTAGE is set, and no wait between its attempts. */
import { Converter } from "docflow"
import { Cli } from "docflow/cli"
import { FakeConverter } from "docflow/testing"
import * as Layer from "effect/Layer"

const preview = () => (process.env.OUTAGE ? FakeConverter.error("converter_unavailable") : undefined)

Cli.main(process.argv.slice(2), {
  ports: Layer.succeed(Converter.Converter, FakeConverter.make({ preview })),
  options: { retry: { preview: { maxAttempts: 2, delay: 0 } } }
})
