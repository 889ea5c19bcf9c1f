/** How many documents a child keeps open between requests, and so how many its pool remembers for it. */
export const KEPT_OPEN = 4
