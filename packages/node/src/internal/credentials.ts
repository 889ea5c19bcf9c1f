import * as QueryString from "node:querystring"

/** A URL's user name and password, if it has either, as a header's value. */
export const basicCredentials = ({ username, password }: URL): string | undefined =>
  username === "" && password === ""
    ? undefined
    : `Basic ${Buffer.from(QueryString.unescape(`${username}:${password}`)).toString("base64")}`
