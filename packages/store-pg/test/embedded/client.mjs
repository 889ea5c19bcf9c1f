// A client in a process of its own. It tells its parent what the database has acknowledged.
import { createHash, randomBytes, randomUUID } from "node:crypto"
import { once } from "node:events"
import * as Effect from "effect/Effect"
import pg from "pg"
import * as Embedded from "../../../../dist/store-pg/src/Embedded.js"

const [directory, role] = process.argv.slice(2)
const { url, socket } = await Effect.runPromise(Embedded.connection(directory))
const pool = new pg.Pool({ connectionString: url, stream: socket })
pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}))
process.on("disconnect", () => process.exit())

const roles = {
  async identify() {
    process.send((await pool.query("SELECT pg_postmaster_start_time()::text AS started")).rows[0].started)
  },

  /** Writes rows in pairs, by turns in one statement with a 1 MB parameter and in a transaction of two. */
  async write() {
    const insert = "INSERT INTO pairs SELECT $1, unnest($2::int[]) RETURNING md5($3)"
    for (let turn = 0; ; turn++) {
      const id = randomUUID()
      const text = randomBytes(turn % 2 ? 8 : 512 * 1024).toString("hex")
      const client = await pool.connect().catch(() => undefined)
      if (client === undefined) continue
      try {
        if (turn % 2) await client.query("BEGIN").then(() => client.query(insert, [id, [1], ""]))
        const { rows } = await client.query(insert, [id, turn % 2 ? [2] : [1, 2], text])
        if (turn % 2) await client.query("COMMIT")
        process.send({ id, ownReply: rows[0].md5 === createHash("md5").update(text).digest("hex") })
        client.release()
      } catch (error) {
        client.release(error)
      }
    }
  },

  async hold() {
    const client = await pool.connect()
    await client.query("BEGIN; INSERT INTO held VALUES (1)")
    process.send("holding")
    await once(process, "message")
    process.send(
      await client.query("COMMIT").then(
        ({ command }) => command,
        () => "error"
      )
    )
  },

  async notify() {
    await pool.query("SELECT pg_notify('jobs', 'from afar')")
    process.send("sent")
  }
}
await roles[role]()
