/** Prints, as JSON, the first history that breaks the given guarantee, and what it shrinks to. */
import { seeds } from "../campaign.js"
import { checksFor } from "../checks/index.js"
import { generate } from "../generate.js"
import { describeHistory, type History } from "../history.js"
import { shrink } from "../shrink.js"
import { simulate } from "../simulate.js"

const [guarantee, histories] = process.argv.slice(2)
const isWanted = (found: { readonly guarantee: string } | undefined) => found?.guarantee.split(" ")[0] === guarantee
const breaksIt = (history: History) => checksFor(history.setup).some(isWanted) && isWanted(simulate(history).violation)
const seed = seeds(1, Number(histories)).find((candidate) => breaksIt(generate(candidate)))
const report = (found: number) => {
  const history = generate(found)
  const shrunk = shrink(history)
  return { history, shrunk, text: describeHistory(shrunk), violation: simulate(shrunk).violation }
}
console.log(JSON.stringify(seed === undefined ? null : report(seed)))
