/** Simulated time. Nothing runs unless `step` is called, so a history is one synchronous, repeatable computation. */

interface Event {
  readonly at: number
  run: (() => void) | undefined
}

/** No history comes near this many tasks without time passing, unless a fiber is spinning. */
const MAX_TASKS = 200_000

export class Timeline {
  now = 0
  /** Latest first. */
  private readonly events: Array<Event> = []
  private tasks: Array<() => void> = []

  /** Events of the same moment run in the order in which they were added. Returns a way to cancel. */
  after(ms: number, run: () => void): () => void {
    const event: Event = { at: this.now + ms, run }
    this.events.splice(this.events.findLastIndex(({ at }) => at > event.at) + 1, 0, event)
    return () => {
      event.run = undefined
    }
  }

  /** Runs before the next event does, like a microtask. */
  soon(task: () => void) {
    this.tasks.push(task)
  }

  /** Runs the next event and all the tasks that follow from it. `onTime` is called first, if the time has moved. */
  step(onTime: () => void): "ran" | "empty" | "spinning" {
    let event = this.events.pop()
    while (event && !event.run) event = this.events.pop()
    if (!event) return "empty"
    if (event.at > this.now) {
      this.now = event.at
      onTime()
    }
    event.run?.()
    for (let done = 0; this.tasks.length > 0;) {
      const batch = this.tasks
      this.tasks = []
      for (const task of batch) task()
      done += batch.length
      if (done > MAX_TASKS) return "spinning"
    }
    return "ran"
  }
}
