/** A button that calls the API, and is absent if the token may not make the call. */
import type { ComponentChildren, VNode } from "preact"
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks"
import { messageOf } from "../lib/api.js"
import { refresh } from "../lib/live.js"
import { may } from "../lib/session.js"
import type { Call } from "../lib/types.js"
import { toast } from "./Toasts.js"

export type Answers = Readonly<Record<string, string>>

interface Question {
  readonly title: string
  readonly text: string
  /** On the button that goes ahead. */
  readonly yes: string
  readonly fields?: ComponentChildren
}

interface Props {
  readonly needs: Call
  readonly label: string
  /** Tells it from the same button in other rows. */
  readonly subject?: string
  readonly class?: "primary" | "danger" | "quiet"
  readonly ask?: Question | undefined
  readonly run: (answers: Answers) => Promise<unknown>
  /** Said once it has succeeded. */
  readonly done?: string
}

interface Asking extends Question {
  readonly danger: boolean
  readonly onClose: (answers?: Answers) => void
}

const Dialog = ({ danger, fields, onClose, text, title, yes }: Asking): VNode => {
  const [dialog, heading, answers] = [useRef<HTMLDialogElement>(null), useId(), useRef<Answers | undefined>(undefined)]
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const keep = (form: HTMLFormElement): void => {
    answers.current = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]))
  }
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={() => onClose(answers.current)}>
      <form method="dialog" onSubmit={({ currentTarget }) => keep(currentTarget)}>
        <h2 id={heading}>{title}</h2>
        <p class="muted">{text}</p>
        {fields}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button type="submit" class={danger ? "primary danger" : "primary"}>
            {yes}
          </button>
        </div>
      </form>
    </dialog>
  )
}

export const Action = ({ ask, class: look, done, label, needs, run, subject }: Props): VNode | null => {
  const [state, setState] = useState<"ready" | "asking" | "busy">("ready")
  const perform = async (answers: Answers): Promise<void> => {
    setState("busy")
    try {
      await run(answers)
      if (done) toast("good", done)
    } catch (error) {
      toast("bad", messageOf(error))
    }
    setState("ready")
    refresh()
  }
  if (!may(needs)) return null
  return (
    <>
      <button
        type="button"
        class={look}
        aria-label={subject && `${label}: ${subject}`}
        aria-busy={state === "busy"}
        onClick={() => state === "ready" && (ask ? setState("asking") : perform({}))}
      >
        {label}
      </button>
      {state === "asking" && ask && (
        <Dialog {...ask} danger={look === "danger"} onClose={(given) => (given ? perform(given) : setState("ready"))} />
      )}
    </>
  )
}

export const MessageField = (): VNode => (
  <label class="field">
    Note for the history (optional)
    <input name="message" maxLength={2000} autocomplete="off" />
  </label>
)
