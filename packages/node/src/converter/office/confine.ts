/**
 * Has the kernel keep LibreOffice from reading or writing any file but its own, and from opening TCP connections. Its settings
 * stop only some kinds of link. This is Landlock, in Linux 5.13 and later, which needs no privileges.
 */
import { existsSync, readdirSync, realpathSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { fontFolder } from "../child/fonts.js"
import { runTool } from "../child/tool.js"
import type { Setup } from "../protocol.js"
import { SOCKET_FOLDERS } from "./socket.js"

/** A command, and the arguments that go before LibreOffice's own. */
export type Launcher = readonly [command: string, ...args: Array<string>]

/** Node cannot make a system call of its choice. Perl can, and is part of every Debian and Ubuntu. */
const PERL = "/usr/bin/perl"
const PRCTL: Partial<Record<NodeJS.Architecture, number>> = { x64: 157, arm64: 167 }

/** Landlock's rights. */
const READ = 1 << 2
const WRITE = 1 << 1
const REMOVE = 1 << 5
/** To remove a folder, and to make one, a file or a link. */
const ARRANGE = (1 << 4) | (1 << 7) | (1 << 8) | (1 << 12)
const TRUNCATE = 1 << 14
const ALL = READ | WRITE | REMOVE | ARRANGE | TRUNCATE

/** Takes prctl's number, a count, that many pairs of rights and a path, and the command if there is one. */
const SCRIPT = `
  my ($CREATE, $ADD, $RESTRICT, $TCP, $BENEATH, $NO_NEW_PRIVS, $O_PATH) = (444, 445, 446, 3, 1, 38, 1 << 21);
  my ($prctl, $count) = splice @ARGV, 0, 2;
  my $version = syscall $CREATE, 0, 0, 1;
  my $known = $version >= 3 ? ${ALL} : ${ALL & ~TRUNCATE};
  my $denied = pack "QQ", $known, $version >= 4 ? $TCP : 0;
  (my $rules = syscall $CREATE, $denied, 16, 0) >= 0 or exit 125;
  for (1 .. $count) {
    my ($rights, $path) = splice @ARGV, 0, 2;
    sysopen my $place, $path, $O_PATH or next;
    my $rule = pack "Ql", $known & $rights, fileno $place;
    syscall $ADD, $rules, $BENEATH, $rule, 0;
  }
  syscall($prctl + 0, $NO_NEW_PRIVS, 1, 0, 0, 0) == 0 and syscall($RESTRICT, $rules, 0) == 0 or exit 125;
  @ARGV or exit 0;
  exec { $ARGV[0] } @ARGV or exit 127;
`

/** Not the whole of /usr, /etc or /opt, where applications keep their data and secrets. */
const SYSTEM: Readonly<Record<string, ReadonlyArray<string>>> = {
  "/": ["bin", "lib", "lib64", "nix/store"],
  "/usr": ["bin", "lib", "lib64", "libexec", "share/fontconfig", "share/fonts", "share/libreoffice"],
  "/usr/share": ["color", "hunspell", "hyphen", "icu", "libexttextcat", "liblangtag", "locale", "zoneinfo"],
  "/usr/local": ["share/fonts"],
  "/etc": ["fonts", "libreoffice", "ld.so.cache", "localtime", "nsswitch.conf", "papersize", "passwd"],
  "/var": ["cache/fontconfig", "lib/libreoffice", "spool/libreoffice"],
  "/dev": ["urandom"],
  "/proc": ["cpuinfo", "meminfo"],
  "/sys": ["devices/system/cpu"]
}

/** The program's installation; or, for a script that starts one, the script and where LibreOffice's own packages go. */
const installationsOf = (program: string): Array<string> => {
  const real = realpathSync(program)
  if (basename(dirname(real)) === "program") return [dirname(dirname(real))]
  const optional = existsSync("/opt") ? readdirSync("/opt") : []
  return [real, ...optional.filter((name) => name.startsWith("libreoffice")).map((name) => join("/opt", name))]
}

/** Undefined where this machine cannot confine a program. */
export const confined = async (setup: Setup, program: string): Promise<Launcher | undefined> => {
  const prctl = PRCTL[process.arch]
  if (process.platform !== "linux" || prctl === undefined || !existsSync(PERL)) return undefined
  const system = Object.entries(SYSTEM).flatMap(([folder, names]) => names.map((name) => join(folder, name)))
  const rules = [
    ...[...system, ...installationsOf(program), fontFolder()].map((path) => [READ, path]),
    ...SOCKET_FOLDERS.map((folder) => [REMOVE, folder]),
    [READ | WRITE, "/dev/null"],
    [ALL, setup.scratch]
  ]
  const args = ["-e", SCRIPT, "--", prctl, rules.length, ...rules.flat()].map(String)
  const { code } = await runTool(setup, { command: PERL, args })
  return code === 0 ? [PERL, ...args, program] : undefined
}
