/** Seeded chance. Each name gives a stream of its own, so that one more draw in one place moves no other. */
export interface Dice {
  /** In [0, 1). */
  readonly next: () => number
  readonly below: (bound: number) => number
  readonly odds: (probability: number) => boolean
  readonly pick: <A>(choices: ReadonlyArray<A>) => A
}

const mix = (value: number) => {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b)
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35)
  return (twice ^ (twice >>> 16)) >>> 0
}

export const makeDice = (seed: number, name: string): Dice => {
  let state = mix(seed)
  for (let i = 0; i < name.length; i++) state = mix(state + name.charCodeAt(i))
  const next = () => {
    state = (state + 0x9e3779b9) | 0
    return mix(state) / 2 ** 32
  }
  const below = (bound: number) => Math.floor(next() * bound)
  return {
    next,
    below,
    odds: (probability) => next() < probability,
    pick: <A>(choices: ReadonlyArray<A>) => choices[below(choices.length)] as A
  }
}
