/** The role that each call needs. The types refuse a table that lacks a call, or that misses its actor. */
import type { Service } from "../Docflow.js"
import { CLOSED, type Rule, type Rules } from "./rules.js"

const SUBMIT = { role: "submit" } as const
const READ = { role: "read" } as const
const OPERATE = { role: "operate" } as const

/** The argument at this index takes the principal's name as its `actor`. */
const signing = <const At extends number>(at: At, rule: Rule = OPERATE): Rule & { readonly author: `${At}` } => ({
  ...rule,
  author: `${at}`
})

/** A tenant's principal has only those calls that `forTenant` gives. */
export const PERMISSIONS = {
  submit: SUBMIT,
  stage: SUBMIT,
  uploads: { create: SUBMIT, write: SUBMIT, sign: SUBMIT, complete: SUBMIT, get: SUBMIT, abort: signing(1, SUBMIT) },
  replace: signing(1),
  cancel: signing(1),
  retry: signing(1),
  delete: signing(1),
  status: READ,
  attempts: READ,
  history: READ,
  list: READ,
  events: READ,
  download: READ,
  file: READ,
  locate: READ,
  outbox: READ,
  lastEvent: READ,
  reprocess: signing(0),
  verify: READ,
  verifyAll: OPERATE,
  doctor: signing(0),
  health: READ,
  wait: READ,
  idle: READ,
  why: READ,
  summary: READ,
  deadLetters: { list: READ, show: READ, stats: READ, export: READ, retry: signing(0), remove: signing(0) },
  workers: READ,
  overview: READ,
  jobs: {
    list: READ,
    show: READ,
    history: READ,
    cancel: signing(1),
    retry: signing(1),
    idle: CLOSED,
    forTenant: CLOSED
  },
  queues: { list: READ, show: READ, pause: signing(1), resume: signing(1), scale: signing(2), limit: signing(2) },
  schedules: { list: READ, pause: signing(1), resume: signing(1), remove: signing(1), run: signing(1) },
  deleteTenant: signing(1),
  cleanup: signing(0),
  retention: { get: READ, set: signing(1) },
  metrics: READ,
  actions: READ,
  maintenance: CLOSED,
  tokens: CLOSED,
  forTenant: CLOSED,
  work: CLOSED,
  concurrency: CLOSED,
  forgetWebhook: CLOSED
} as const satisfies Rules<Omit<Service, "as">>
