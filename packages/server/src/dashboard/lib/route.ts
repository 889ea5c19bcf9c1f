/** The page and its filters live in the fragment, which needs nothing of the server and works under any prefix. */
import { cell } from "./cell.js"

export type Params = Readonly<Record<string, string | undefined>>

export interface Route {
  readonly page: string
  readonly id: string | undefined
  readonly params: Params
}

const decode = (part: string): string => new URLSearchParams(`part=${part}`).get("part") ?? ""

const read = (): Route => {
  const [, page = "", id, query] = /^#\/([^/?]*)(?:\/([^?]+))?\/?(?:\?(.*))?$/.exec(location.hash) ?? []
  return { page, id: id && decode(id), params: Object.fromEntries(new URLSearchParams(query)) }
}

export const route = cell(read())
addEventListener("hashchange", () => route.set(read()))

/** Leaves out what is empty. */
export const withQuery = (path: string, params: Params = {}): string => {
  const query = String(
    new URLSearchParams(Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : [])))
  )
  return query ? `${path}?${query}` : path
}

export const pathOf = (...parts: ReadonlyArray<string>): string => parts.map(encodeURIComponent).join("/")

export const linkTo = (...parts: ReadonlyArray<string>): string => `#/${pathOf(...parts)}`

/** This page with some filters changed, from its first page of results unless `cursor` is among them. */
export const linkWith = (changes: Params): string => {
  const { page, params } = route.get()
  return withQuery(linkTo(page), { ...params, cursor: undefined, ...changes })
}

export const pick = (params: Params, ...names: ReadonlyArray<string>): Params =>
  Object.fromEntries(names.flatMap((name) => (params[name] ? [[name, params[name]]] : [])))

export const go = (link: string, how: "push" | "replace" = "push"): void => {
  if (link !== location.hash) history[`${how}State`](null, "", link)
  route.set(read())
}
