/** Long runs on several processes, and the replay of one seed. */
import { fork } from "node:child_process"
import { once } from "node:events"
import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { parseArgs } from "node:util"
import { add, emptyTally, neverMet, runAll, seeds, type Tally } from "../campaign.js"
import { crashPairs } from "../crashPoints.js"
import { generate } from "../generate.js"
import { hasJobs } from "../history.js"
import { explain, shrink } from "../shrink.js"
import { simulate } from "../simulate.js"

const USAGE = `npm run simulate -- [--histories 10000] [--seed 1] [--processes ${availableParallelism()}] [--jobs]
  Runs the histories whose seeds count up from --seed, and shrinks the first that fails.
  With --jobs, only those among them that are of jobs, queues and schedules.
npm run simulate -- --replay SEED [--shrink]
  Prints one history and all that happened in it.
npm run simulate -- --crash-pairs [--busy]
  Crashes at every point of one document's path, and again at every later point, or with --busy at all but idle ones.`

const BATCH = 250
/** Fewer histories than this may miss a rare situation by chance. */
const ENOUGH_TO_MEET_ALL = 2000

const refuse = (message: string): never => {
  console.error(`${message}\n\n${USAGE}`)
  process.exit(2)
}

const readOptions = () => {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const
  const options = {
    histories: text,
    seed: text,
    processes: text,
    replay: text,
    shrink: flag,
    "crash-pairs": flag,
    busy: flag,
    jobs: flag,
    help: flag,
    child: flag
  }
  try {
    return parseArgs({ options }).values
  } catch (error) {
    return refuse((error as Error).message)
  }
}

const whole = (name: string, text: string, least: number) =>
  /^\d{1,9}$/.test(text) && Number(text) >= least
    ? Number(text)
    : refuse(`--${name} takes a whole number from ${least}, of up to nine digits.`)

const runInChildren = async (first: number, histories: number, processes: number): Promise<Tally> => {
  const tally = emptyTally()
  let given = 0
  const keepBusy = async () => {
    const child = fork(fileURLToPath(import.meta.url), ["--child", ...(options.jobs ? ["--jobs"] : [])])
    child.on("exit", (code) => code === 0 || process.exit(1))
    while (given < histories) {
      const count = Math.min(BATCH, histories - given)
      child.send([first + given, count])
      given += count
      const [batch] = await once(child, "message")
      add(tally, batch)
      if (tally.histories % 5000 < count) console.error(`${tally.histories} run, ${tally.failures.length} failed`)
    }
    child.disconnect()
  }
  await Promise.all(Array.from({ length: processes }, keepBusy))
  return tally
}

const campaign = async (first: number, histories: number, processes: number) => {
  const startedAt = performance.now()
  const tally = await runInChildren(first, histories, processes)
  const seconds = Math.round((performance.now() - startedAt) / 1000)
  for (const [name, count] of Object.entries(tally.counts)) console.log(`${String(count).padStart(9)}  ${name}`)
  const failures = tally.failures.sort((a, b) => a.history.seed - b.history.seed)
  if (failures[0]) console.log(`\n${explain(shrink(failures[0].history))}\n`)
  for (const { guarantee, history, message } of failures.slice(0, 50)) {
    console.log(`seed ${history.seed}: ${guarantee}. ${message}`)
  }
  const missed = histories >= ENOUGH_TO_MEET_ALL && !options.jobs ? neverMet(tally) : []
  if (missed.length > 0) console.log(`No history met: ${missed.join("; ")}.`)
  console.log(`\n${tally.histories} histories from seed ${first}, in ${seconds} s: ${failures.length} failed.`)
  return failures.length === 0 && missed.length === 0
}

const options = readOptions()
if (options.help) {
  console.log(USAGE)
} else if (options.child) {
  process.on("message", ([first, count]: [number, number]) => {
    const histories = seeds(first, count).map(generate)
    process.send?.(runAll(histories.filter(({ setup }) => !options.jobs || hasJobs(setup))))
  })
} else if (options["crash-pairs"]) {
  const { counts, failures, histories } = runAll(crashPairs(options.busy ? "on the path" : "anywhere"))
  if (failures[0]) console.log(explain(shrink(failures[0].history)))
  console.log(`${histories} pairs made ${counts["fault: crash"]} crashes, and ${failures.length} broke a guarantee.`)
  console.log(`The document completed ${counts["run completed"]} times, and failed ${counts["run failed"]} times.`)
  process.exitCode = failures.length === 0 && counts["run failed"] === 0 ? 0 : 1
} else if (options.replay !== undefined) {
  const history = generate(whole("replay", options.replay, 0))
  console.log(explain(options.shrink ? shrink(history) : history))
  process.exitCode = simulate(history).violation ? 1 : 0
} else {
  const { histories = "10000", processes = `${availableParallelism()}`, seed = "1" } = options
  const passed = await campaign(
    whole("seed", seed, 0),
    whole("histories", histories, 1),
    whole("processes", processes, 1)
  )
  process.exitCode = passed ? 0 : 1
}
