/** The role that each call needs, and what it conceals. The types refuse a table that lacks a call, or that misses its actor. */
import type { Role } from "../Access.js"
import * as Conceal from "./concealing.js"
import type { Open, Rules } from "./permissionTypes.js"

const SUBMIT = { role: "submit" } as const
const READ = { role: "read" } as const
const OPERATE = { role: "operate" } as const
const SUBMITTING = { ...SUBMIT, toTenant: Conceal.submitted, toNonReader: Conceal.receipt }

/** The argument at this index takes the principal's name as its `actor`. */
const signing = <const At extends number>(
  at: At,
  role: Role = "operate"
): { readonly role: Role; readonly author: `${At}` } => ({
  role,
  author: `${at}`
})

/** A tenant's principal has only those calls that `forTenant` gives. */
export const PERMISSIONS = {
  submit: SUBMITTING,
  stage: SUBMIT,
  uploads: {
    create: SUBMIT,
    write: SUBMIT,
    sign: SUBMIT,
    complete: SUBMITTING,
    show: SUBMIT,
    abort: signing(1, "submit")
  },
  replace: { ...signing(1), toTenant: Conceal.document },
  cancel: { ...signing(1), toTenant: Conceal.document },
  retry: { ...signing(1), toTenant: Conceal.document },
  delete: signing(1),
  status: { ...READ, toTenant: Conceal.document },
  attempts: { ...READ, toTenant: Conceal.entries },
  history: { ...READ, toTenant: Conceal.entries },
  list: { ...READ, toTenant: Conceal.documents },
  eventLog: { ...READ, toTenant: Conceal.event },
  download: READ,
  file: READ,
  events: { ...READ, toTenant: Conceal.event },
  lastEvent: READ,
  reprocess: signing(0),
  verify: READ,
  verifyAll: OPERATE,
  doctor: signing(0),
  health: READ,
  wait: { ...READ, toTenant: Conceal.document },
  idle: READ,
  why: { ...READ, toTenant: Conceal.explanation },
  summary: READ,
  deadLetters: {
    list: { ...READ, toTenant: Conceal.letters },
    show: { ...READ, toTenant: Conceal.letter },
    stats: READ,
    export: { ...READ, toTenant: Conceal.letter },
    retry: signing(0),
    remove: signing(0)
  },
  workers: READ,
  overview: READ,
  jobs: {
    list: { ...READ, toTenant: Conceal.jobs },
    show: { ...READ, toTenant: Conceal.job },
    history: { ...READ, toTenant: Conceal.entries },
    cancel: { ...signing(1), toTenant: Conceal.job },
    retry: { ...signing(1), toTenant: Conceal.job }
  },
  queues: { list: READ, show: READ, pause: signing(1), resume: signing(1), scale: signing(2), limit: signing(2) },
  cron: { list: READ, pause: signing(1), resume: signing(1), remove: signing(1), run: signing(1) },
  deleteTenant: signing(1),
  cleanup: signing(0),
  retention: { get: READ, set: signing(1) },
  metrics: READ,
  actions: READ
} as const satisfies Rules<Open>
