/** Controls whose values live in the address. */
import type { ComponentChildren, VNode } from "preact"
import { useEffect, useState } from "preact/hooks"
import { go, linkTo, linkWith, route } from "../lib/route.js"

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return
  const first = document.querySelector<HTMLInputElement>(".filters input")
  if (first) event.preventDefault()
  first?.focus()
})

interface Named {
  readonly name: string
  readonly label: string
}

interface Choosing extends Named {
  /** Each value and its label. The empty value is the default. */
  readonly options: ReadonlyArray<readonly [string, string]>
}

const given = (name: string): string => route.get().params[name] ?? ""

export const Segments = ({ label, name, options }: Choosing): VNode => (
  <nav class="segments" aria-label={label}>
    {options.map(([value, text]) => (
      <a key={value} href={linkWith({ [name]: value })} aria-current={value === given(name)}>
        {text}
      </a>
    ))}
  </nav>
)

export const StateFilter = ({ states }: { readonly states: ReadonlyArray<string> }): VNode => (
  <Segments name="state" label="State" options={[["", "all"], ...states.map((state) => [state, state] as const)]} />
)

export const SelectFilter = ({ label, name, options }: Choosing): VNode => (
  <select
    aria-label={label}
    value={given(name)}
    onChange={(event) => go(linkWith({ [name]: event.currentTarget.value }))}
  >
    {options.map(([value, text]) => (
      <option key={value} value={value}>
        {text}
      </option>
    ))}
  </select>
)

export const TextFilter = ({ label, name }: Named): VNode => {
  const value = given(name)
  const [draft, setDraft] = useState(value)
  useEffect(() => setDraft(value), [value])
  return (
    <input
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      value={draft}
      onInput={(event) => setDraft(event.currentTarget.value)}
      onChange={(event) => go(linkWith({ [name]: event.currentTarget.value.trim() }))}
    />
  )
}

export const isFiltered = (): boolean => Object.values(route.get().params).some(Boolean)

export const Filters = ({ children }: { readonly children: ComponentChildren }): VNode => (
  <search class="filters">
    {children}
    {isFiltered() && <a href={linkTo(route.get().page)}>Clear</a>}
  </search>
)
