import { Text } from "../../engine/index.js"

/** A name that a caller gave, bounded and in quotes, for a message. Plain JavaScript may have passed anything. */
export const quoted = (name: string): string => JSON.stringify(Text.clean(String(name), 200))
