// Reads the commands that change a machine out of a script. This is no shell: a script's handler sees to its conditions.
import { runPhase } from './kubeadm.ts';
import { type OnMachine, requireFile, startContainerd, startKubelet } from './machine.ts';

export interface Script extends OnMachine {
  readonly text: string;
}

/** One word, quoted or not. */
export const WORD = String.raw`(?:'[^']*'|\\'|"'"|[^\s'"\\|;&<>])+`;

export const unquote = (word: string) => word.replace(/'([^']*)'|\\(')|"(')"/g, '$1$2$3');
export const wordsIn = (text: string) => [...text.matchAll(new RegExp(WORD, 'g'))].map(([word]) => unquote(word));

/** The value that a line of the script gives to a variable. */
export const variable = (text: string, name: string) =>
  unquote(new RegExp(`^${name}=(${WORD})`, 'm').exec(text)?.[1] ?? '');

export const report = (lines: readonly (readonly [string, unknown] | false | undefined)[]) =>
  lines.flatMap((line) => (line && line[1] !== undefined ? [`${line[0]}=${line[1]}\n`] : [])).join('');

export function removeFiles({ machine }: OnMachine, patterns: readonly string[]): void {
  const pattern = new RegExp(`^(${patterns.join('|').replace(/[.+]/g, '\\$&').replaceAll('*', '[^/]*')})$`);
  for (const path of Object.keys(machine.files)) if (pattern.test(path)) delete machine.files[path];
}

function systemctl(on: OnMachine, verb: string, units: string): void {
  const { machine } = on;
  if (units.includes('containerd')) {
    if (verb === 'stop') machine.containerd = false;
    else startContainerd(machine);
  }
  if (!units.includes('kubelet')) return;
  if (verb === 'stop') machine.kubelet = undefined;
  else if (verb === 'restart' || !machine.kubelet) startKubelet(on);
}

type Effect = (on: OnMachine, ...groups: string[]) => string | void;

/** Each pattern's groups go to its effect. All but stamps and seals count only at the start of a line. */
export const EFFECTS: [source: string, Effect][] = [
  [
    String.raw`^printf %s (${WORD})( \| base64 -d)? \| put (${WORD})`,
    ({ machine }, content, encoded, path) => {
      machine.files[unquote(path)] = encoded ? Buffer.from(unquote(content), 'base64').toString() : unquote(content);
    },
  ],
  [
    String.raw`echo (${WORD}) >/etc/slipway/stamps/\.(\w+);`,
    ({ machine }, value, stamp) => void (machine.stamps[stamp] = unquote(value)),
  ],
  [
    String.raw`sha256sum -- (.*) >/etc/slipway/seals/\.([\w-]+) 2>/dev/null \|\| true; `,
    ({ machine }, paths, seal) => {
      const present = wordsIn(paths).filter((path) => path in machine.files);
      machine.seals[seal] = Object.fromEntries(present.map((path) => [path, machine.files[path]!]));
    },
  ],
  [String.raw`^(?:\w+=${WORD} )*kubeadm init phase (\S+) (\S+)`, runPhase],
  [String.raw`^systemctl (start|stop|restart) ((?:containerd|kubelet| )+)$`, systemctl],
  [String.raw`^rm -f (/[^$\n]*)$`, (on, patterns) => removeFiles(on, patterns.trim().split(/ +/))],
  [
    String.raw`^mv (/\S+) (/\S+)$`,
    ({ machine }, from, to) => {
      machine.files[to] = requireFile(machine, from);
      delete machine.files[from];
    },
  ],
];

let compiled: { count: number; any: RegExp; each: RegExp[] } | undefined;

/** Carries out, in their order, all the commands of a text that `EFFECTS` knows. Returns what they print. */
export function carryOut(on: Script, text = on.text): string {
  if (compiled?.count !== EFFECTS.length) {
    const sources = EFFECTS.map(([source]) => source);
    compiled = {
      count: sources.length,
      any: new RegExp(sources.join('|'), 'gm'),
      each: sources.map((source) => new RegExp(source, 'my')),
    };
  }
  const { any, each } = compiled;
  let output = '';
  // One pass, so that a file's content is never taken for a command.
  for (const { index } of text.matchAll(any)) {
    for (const [at, pattern] of each.entries()) {
      pattern.lastIndex = index;
      const match = pattern.exec(text);
      if (!match) continue;
      output += EFFECTS[at]![1](on, ...match.slice(1)) ?? '';
      break;
    }
  }
  return output;
}
