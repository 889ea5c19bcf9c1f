/**
 * Has the kernel keep LibreOffice from reading any file but its own, and from opening TCP connections. Its settings
 * stop only some kinds of link. This is Landlock, in Linux 5.13 and later, which needs no privileges.
 */
import { existsSync, readdirSync, realpathSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { fontFolder } from "../child/fonts.js"
import { runTool } from "../child/tool.js"
import type { Setup } from "../protocol.js"

/** A command, and the arguments that go before LibreOffice's own. */
export type Launcher = readonly [command: string, ...args: Array<string>]

/** Node cannot make a system call of its choice. Perl can, and is part of every Debian and Ubuntu. */
const PERL = "/usr/bin/perl"
const PRCTL: Partial<Record<NodeJS.Architecture, number>> = { x64: 157, arm64: 167 }

/** Takes prctl's number, a count, that many paths, and the command if there is one. */
const SCRIPT = `
  my ($CREATE, $ADD, $RESTRICT, $READ_FILE, $TCP, $BENEATH, $NO_NEW_PRIVS, $O_PATH) = (444, 445, 446, 4, 3, 1, 38, 1 << 21);
  my ($prctl, $count) = splice @ARGV, 0, 2;
  my $version = syscall $CREATE, 0, 0, 1;
  my $denied = pack "QQ", $READ_FILE, $version >= 4 ? $TCP : 0;
  (my $rules = syscall $CREATE, $denied, 16, 0) >= 0 or exit 125;
  for my $path (splice @ARGV, 0, $count) {
    sysopen my $place, $path, $O_PATH or next;
    my $rule = pack "Ql", $READ_FILE, fileno $place;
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
  "/dev": ["null", "urandom"],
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
  const readable = [...system, ...installationsOf(program), fontFolder(), setup.scratch]
  const args = ["-e", SCRIPT, "--", String(prctl), String(readable.length), ...readable]
  const { code } = await runTool(setup, { command: PERL, args })
  return code === 0 ? [PERL, ...args, program] : undefined
}
