/** A value that lives outside any component, and that components can watch. */
import { useLayoutEffect, useState } from "preact/hooks"

export interface Cell<A> {
  readonly get: () => A
  readonly set: (value: A) => void
  /** Gives the function that stops it. */
  readonly watch: (listener: () => void) => () => void
}

export const cell = <A>(initial: A): Cell<A> => {
  const listeners = new Set<() => void>()
  let current = initial
  return {
    get: () => current,
    set: (value) => {
      current = value
      for (const listener of [...listeners]) listener()
    },
    watch: (listener) => {
      listeners.add(listener)
      return () => listeners.delete(listener)
    }
  }
}

export const useCell = <A>({ get, watch }: Cell<A>): A => {
  const [, show] = useState(get)
  useLayoutEffect(() => watch(() => show(get)), [get, watch])
  return get()
}
