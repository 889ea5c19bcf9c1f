/** The rule for the names that code gives to workflows, stages, queues and schedules. */
const NAME = /^[A-Za-z][\w.-]{0,63}$/

export const checkName = (what: string, name: string): string => {
  if (NAME.test(name)) return name
  throw new Error(`A ${what} name is a letter, then up to 63 letters, digits, "_", "." or "-": ${JSON.stringify(name)}`)
}
