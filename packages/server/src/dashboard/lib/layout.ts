/** Places a graph's stages in columns and lanes, so that no edge passes behind a stage. */
export interface Node {
  readonly stage: string
  readonly after: ReadonlyArray<string>
}

export interface Placed extends Node {
  readonly column: number
  readonly lane: number
}

/** Each stage keeps only the parents that no other parent implies. */
export const layOut = (nodes: ReadonlyArray<Node>): Array<Placed> => {
  const parents = new Map(nodes.map(({ after, stage }) => [stage, after]))
  const known = new Map<string, { readonly column: number; readonly ancestors: ReadonlySet<string> }>()
  const rank = (stage: string): { readonly column: number; readonly ancestors: ReadonlySet<string> } => {
    const after = (parents.get(stage) ?? []).filter((name) => parents.has(name))
    const found = known.get(stage) ?? {
      column: Math.max(0, ...after.map((name) => rank(name).column + 1)),
      ancestors: new Set(after.flatMap((name) => [name, ...rank(name).ancestors]))
    }
    known.set(stage, found)
    return found
  }
  const ranked = nodes.map(({ after, stage }) => ({
    stage,
    column: rank(stage).column,
    after: after.filter((name) => parents.has(name) && !after.some((other) => rank(other).ancestors.has(name)))
  }))

  /** The first column in which each lane is free. An edge runs along its parent's lane. */
  const freeFrom: Array<number> = []
  return ranked
    .toSorted((a, b) => a.column - b.column)
    .map((node) => {
      const free = freeFrom.findIndex((column) => column <= node.column)
      const lane = free < 0 ? freeFrom.length : free
      const children = ranked.filter(({ after }) => after.includes(node.stage))
      freeFrom[lane] = Math.max(node.column + 1, ...children.map(({ column }) => column))
      return { ...node, lane }
    })
}
