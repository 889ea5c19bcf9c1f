// Both capture year, month, day, hour, minute, second, and the offset's sign (or Z), hours and minutes.
const PDF_DATE = /^(?:D:)?(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:([Z+-])(?:(\d\d)[':]?(\d\d)?)?)?'*$/
const ISO_DATE =
  /^(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:([Z+-])(?:(\d\d):?(\d\d)?)?)?)?)?)?$/

/** A PDF or XMP date in ISO 8601, no more precise than it was given. Undefined for text that is no real date. */
export const isoDate = (text: string | undefined): string | undefined => {
  const trimmed = text?.replaceAll("\0", "").trim() ?? ""
  const match = ISO_DATE.exec(trimmed) ?? PDF_DATE.exec(trimmed)
  if (!match) return undefined
  const [, year, month, day, hour, minute = "00", second = "00", sign, zoneHours, zoneMinutes = "00"] = match

  const local = `${year}-${month ?? "01"}-${day ?? "01"}T${hour ?? "00"}:${minute}:${second}`
  if (year === "0000" || !new Date(`${local}Z`).toJSON()?.startsWith(local)) return undefined
  if (hour === undefined) return [year, month, day].filter(Boolean).join("-")
  if (sign === "Z") return `${local}Z`
  return Number(zoneHours) < 24 && Number(zoneMinutes) < 60 ? `${local}${sign}${zoneHours}:${zoneMinutes}` : local
}
