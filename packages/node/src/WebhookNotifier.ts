/** Sends notifications by HTTP POST, signed as Standard Webhooks. */
import { millisOf, Notifier } from "docflow"
import * as Clock from "effect/Clock"
import * as Config from "effect/Config"
import type { ConfigError } from "effect/ConfigError"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Webhook } from "standardwebhooks"
import { basicCredentials } from "./internal/credentials.js"
import { reveal } from "./internal/reveal.js"
import { type Answer, makePost } from "./internal/webhook/post.js"
import { retryAfterMs } from "./internal/webhook/retryAfter.js"

type Secret = Redacted.Redacted<string> | string

/** For `make` and `layer`. */
export interface Options {
  /** An http or https URL. A user name and password in it are sent as Basic authentication. */
  readonly url: Secret
  /** `whsec_` and a base64 key, or during a rotation several with spaces between. Without one, nothing is signed. */
  readonly secret?: Secret | undefined
  /** How long the receiver has to answer. 15 seconds by default. */
  readonly timeout?: Duration.DurationInput | undefined
}

/** The URL, the secret or the timeout is malformed. */
export class WebhookConfigError extends Schema.TaggedError<WebhookConfigError>()("WebhookConfigError", {
  setting: Schema.Literal("url", "secret", "timeout"),
  /** Never the setting's value. */
  message: Schema.String
}) {}

const parseUrl = (url: Secret): Effect.Effect<URL, WebhookConfigError> => {
  const parsed = URL.canParse(reveal(url)) ? new URL(reveal(url)) : undefined
  if (parsed?.protocol === "http:" || parsed?.protocol === "https:") return Effect.succeed(parsed)
  return new WebhookConfigError({
    setting: "url",
    message:
      "The webhook URL is not a valid http or https URL. Write it in full, as in https://example.com/hooks, " +
      "and percent-encode any password in it."
  })
}

// The specification writes a secret with its prefix. Without one, the receiver might take the same text
// as base64 or as the key itself, and a wrong guess would fail every signature.
const secretForm = /^whsec_(?=.)((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}(?:==)?|[A-Za-z0-9+/]{3}=?)?)$/

const parseSecret = (secret: string): Effect.Effect<Webhook, WebhookConfigError> => {
  const key = secretForm.exec(secret)?.[1]
  if (key !== undefined) return Effect.succeed(new Webhook(Buffer.from(key, "base64"), { format: "raw" }))
  return new WebhookConfigError({
    setting: "secret",
    message:
      'The webhook secret is not "whsec_" followed by base64. Put that prefix before a base64 key, or make a new ' +
      `secret with: node -p "'whsec_' + crypto.randomBytes(32).toString('base64')"`
  })
}

const parseTimeout = (timeout: Duration.DurationInput): Effect.Effect<number, WebhookConfigError> =>
  Effect.filterOrFail(
    Effect.succeed(millisOf(timeout)),
    (ms) => ms > 0,
    () =>
      new WebhookConfigError({
        setting: "timeout",
        message: 'The webhook timeout must be a duration above 0, such as "15 seconds".'
      })
  )

const classify = (receiver: string, answer: Answer, now: number): Effect.Effect<string, Notifier.NotifierError> => {
  const { status } = answer
  if (status >= 200 && status < 300) return Effect.succeed(`HTTP ${status}`)
  const message = `${receiver} answered HTTP ${status}`
  const wait = retryAfterMs(answer.retryAfter, now)
  if (status === 429 || (status === 503 && wait !== undefined)) {
    return new Notifier.NotifierError({ reason: "receiver_rate_limited", message, retryAfterMs: wait })
  }
  if (status === 408 || (status >= 500 && status < 600)) {
    return new Notifier.NotifierError({ reason: "receiver_unavailable", message })
  }
  const remedy = status >= 300 && status < 400 ? ". Redirects are not followed: use the final URL" : ""
  return new Notifier.NotifierError({ reason: "receiver_refused", message: message + remedy })
}

/** Connections to the receiver are reused until the scope closes. */
export const make: (options: Options) => Effect.Effect<Notifier.Service, WebhookConfigError, Scope.Scope> =
  Effect.fnUntraced(function* (options: Options) {
    const url = yield* parseUrl(options.url)
    const secrets = options.secret === undefined ? [] : reveal(options.secret).trim().split(/\s+/)
    const signers = yield* Effect.forEach(secrets, parseSecret)
    const timeout = yield* parseTimeout(options.timeout ?? "15 seconds")
    const post = yield* makePost(new URL(url.origin + url.pathname + url.search))
    const authorization = basicCredentials(url)
    const fixedHeaders = {
      "content-type": "application/json",
      "user-agent": "docflow",
      ...(authorization && { authorization })
    }
    // Only the origin is named, since many services put a token in the path.
    const receiver = `The receiver at ${url.origin}`

    const headersFor = ({ key, body }: Notifier.Notification, now: number): Record<string, string> => ({
      ...fixedHeaders,
      "idempotency-key": key,
      "webhook-id": key,
      "webhook-timestamp": String(Math.floor(now / 1000)),
      ...(signers.length > 0 && {
        "webhook-signature": signers.map((signer) => signer.sign(key, new Date(now), body)).join(" ")
      })
    })
    const unreachable = ({ code }: NodeJS.ErrnoException): Notifier.NotifierError =>
      new Notifier.NotifierError({
        reason: "receiver_unavailable",
        message: `${receiver} gave no answer: the connection failed with ${code ?? "an unknown error"}`
      })
    const onTimeout = (): Notifier.NotifierError =>
      new Notifier.NotifierError({
        reason: "receiver_timeout",
        message: `${receiver} did not answer within ${Duration.format(timeout)}`
      })

    const send = Effect.fnUntraced(function* (notification: Notifier.Notification) {
      const headers = headersFor(notification, yield* Clock.currentTimeMillis)
      const answer = yield* post(headers, notification.body).pipe(
        Effect.mapError(unreachable),
        Effect.timeoutFail({ duration: timeout, onTimeout })
      )
      return yield* classify(receiver, answer, yield* Clock.currentTimeMillis)
    })
    return { external: true, send }
  })

/** Checks the URL and the secret, and sends nothing until there is a notification. */
export const layer = (options: Options): Layer.Layer<Notifier.Notifier, WebhookConfigError> =>
  Layer.scoped(Notifier.Notifier, make(options))

/** The same, with its options from Configs. */
export const layerConfig = (
  options: Config.Config.Wrap<Options>
): Layer.Layer<Notifier.Notifier, WebhookConfigError | ConfigError> =>
  Layer.scoped(Notifier.Notifier, Effect.flatMap(Config.unwrap(options), make))
