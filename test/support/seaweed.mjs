// A private S3 server: SeaweedFS, on loopback only. Plain JavaScript, so that scripts can import it too.
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { atExit, freePort } from "./cluster.mjs"
import { findProgram } from "./path.mjs"

export const BUCKET = "docflow"
const PARTS = ["master", "volume", "filer", "s3"]

/** The `weed` program, or undefined on a machine without one. */
export const findWeed = () => process.env.DOCFLOW_TEST_WEED || findProgram(["weed"])

/** Variables that keep the AWS client away from this machine's own profiles and role. */
export const ISOLATED = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: join(tmpdir(), "docflow-no-aws-config"),
  AWS_SHARED_CREDENTIALS_FILE: join(tmpdir(), "docflow-no-aws-credentials"),
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  AWS_PROFILE: "",
  AWS_SESSION_TOKEN: ""
}

export function optionsOf(env) {
  const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY }
  return { endpoint: env.AWS_ENDPOINT_URL_S3, region: env.AWS_REGION, credentials, forcePathStyle: true }
}

async function flagsFor(root) {
  const names = PARTS.flatMap((part) => [`${part}.port`, `${part}.port.grpc`])
  const ports = new Set()
  while (ports.size < names.length) ports.add(await freePort())
  return {
    ...Object.fromEntries([...ports].map((port, index) => [names[index], port])),
    dir: root,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    "master.telemetry": false,
    // A lone master, which holds no election.
    "master.peers": "none",
    "master.volumeSizeLimitMB": 1024,
    "volume.max": 32,
    "volume.minFreeSpace": "100MiB",
    "filer.localSocket": join(root, "filer.sock"),
    s3: true,
    "s3.config": join(root, "identities.json"),
    "s3.localSocket": join(root, "s3.sock"),
    "s3.port.iceberg": 0,
    "s3.iam": false
  }
}

async function untilWritable(env, hasEnded) {
  const { CreateBucketCommand, PutObjectCommand, S3Client } = await import("@aws-sdk/client-s3")
  const client = new S3Client({ ...optionsOf(env), maxAttempts: 1 })
  const deadline = Date.now() + 90_000
  while (true) {
    await client.send(new CreateBucketCommand({ Bucket: BUCKET })).catch(() => {})
    try {
      await client.send(new PutObjectCommand({ Bucket: BUCKET, Key: "ready", Body: "ready" }))
      return client.destroy()
    } catch (error) {
      if (hasEnded() || Date.now() > deadline) throw error
      await sleep(100)
    }
  }
}

/**
 * Starts a server with one empty bucket. `env` is all that a process needs to reach it.
 *
 * @returns {Promise<{ env: Record<string, string>, pid: number, destroy: () => Promise<void> }>}
 */
export async function startSeaweed() {
  const weed = findWeed()
  if (weed === undefined) throw new Error("SeaweedFS was not found. Put weed on PATH, or set DOCFLOW_TEST_WEED to it.")
  Object.assign(process.env, ISOLATED)
  const root = fs.mkdtempSync(join(tmpdir(), "docflow-seaweed-"))
  const [accessKey, secretKey] = [randomBytes(10).toString("hex"), randomBytes(20).toString("hex")]
  const flags = await flagsFor(root)
  const identity = { name: "docflow", credentials: [{ accessKey, secretKey }], actions: ["Admin"] }
  fs.writeFileSync(flags["s3.config"], JSON.stringify({ identities: [identity] }))
  const log = fs.openSync(join(root, "log"), "w")
  const args = ["-logtostderr", "server", ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)]
  const server = spawn(weed, args, { cwd: root, env: { HOME: root, TMPDIR: root }, stdio: ["ignore", log, log] })
  fs.closeSync(log)
  server.on("error", () => {})
  const remove = () => {
    server.kill("SIGKILL")
    fs.rmSync(root, { recursive: true, force: true, maxRetries: 5 })
    // No flag moves these.
    for (const part of PARTS)
      fs.rmSync(`/tmp/seaweedfs-${part}-grpc-${flags[`${part}.port.grpc`]}.sock`, { force: true })
    withdraw()
  }
  const withdraw = atExit(remove)
  const env = {
    ...ISOLATED,
    AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${flags["s3.port"]}`,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: secretKey
  }
  try {
    await untilWritable(env, () => server.exitCode !== null)
    return { env, pid: server.pid, destroy: async () => remove() }
  } catch (cause) {
    const output = fs.readFileSync(join(root, "log"), "utf8").slice(-4000)
    remove()
    throw new Error(`${weed} did not start:\n${output}`, { cause })
  }
}
