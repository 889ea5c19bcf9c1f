/** Without its undefined fields, which would otherwise hide the defaults that it is spread over. */
export const defined = <A extends object>(given: A | undefined): Partial<A> =>
  Object.fromEntries(Object.entries(given ?? {}).filter(([, value]) => value !== undefined)) as Partial<A>
