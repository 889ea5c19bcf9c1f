/** The wait that a Retry-After header asks for at time `now`, in milliseconds. */
export const retryAfterMs = (header: string | undefined, now: number): number | undefined => {
  if (header === undefined) return undefined
  if (/^\d+$/.test(header)) return Math.min(Number(header) * 1000, Number.MAX_SAFE_INTEGER)
  // Date.parse finds a date in almost anything, and reads the oldest HTTP form, which names no zone, as local time.
  if (!/^(Mon|Tue|Wed|Thu|Fri|Sat|Sun).* \d\d:\d\d:\d\d (GMT|\d{4})$/.test(header)) return undefined
  const date = Date.parse(header.endsWith("GMT") ? header : `${header} GMT`)
  return Number.isNaN(date) ? undefined : Math.max(0, date - now)
}
