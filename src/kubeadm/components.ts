import type { Host } from '../host/host.ts';
import { parseReport, runScript } from '../host/script.ts';
import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import { readAsset } from '../util/assets.ts';

export const CONTROL_PLANE = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;

interface Container {
  readonly running: boolean;
  /** The folder of its logs, which is another for each version of the manifest. */
  readonly pod: string;
  readonly attempt: number;
  readonly log: readonly string[];
}

/** The kubelet and the static pods of one machine, as seen on the machine itself. */
export interface Components {
  readonly now: number;
  readonly kubeletRestarts: number;
  readonly kubeletErrors: readonly string[];
  readonly containers: ReadonlyMap<string, Container>;
}

export function parseComponents(text: string): Components {
  const all = parseReport(text);
  const containers = all('container').map((line): [string, Container] => {
    const [name = '', state, path = ''] = line.split(' ');
    const [, pod = '', attempt] = /^(.*)\/(\d+)\.log$/.exec(path) ?? [];
    return [name, { running: state === 'running', pod, attempt: Number(attempt), log: all(`log:${name}`) }];
  });
  return {
    now: Number(all('now')[0]),
    kubeletRestarts: Number(all('kubeletRestarts')[0]),
    kubeletErrors: all('kubelet'),
    containers: new Map(containers),
  };
}

/** With `before`, the kubelet's errors since then are read too. */
export async function readComponents(host: Host, signal: AbortSignal, before?: Components): Promise<Components> {
  const text = `since=${before?.now ?? 0}\n${readAsset('kubeadm/components.sh')}`;
  return parseComponents(await runScript(host, { purpose: 'report on its static pods', text }, signal));
}

/** The lines that say why a program ended. A usage text may follow them, or come first. */
function tellingLines(log: readonly string[]): string {
  const fatal = log.filter((line) =>
    /^(Error: |error: |F\d{4} |panic: |flag provided|invalid value)|"command failed"|"level":"(fatal|panic)"/.test(
      line,
    ),
  );
  return (fatal.length > 0 ? fatal.slice(-2) : log.filter((line) => line.trim()).slice(-3)).join('\n');
}

const CANNOT_START =
  /RunContainerError|CreateContainer(Config)?Error|ErrImage\w*Pull|InvalidImageName|CreatePodSandboxError/;

/**
 * What has kept failing since `before`, if anything. One exit proves nothing: under load an API server may give up on
 * etcd once. `names` come in the order in which they depend on each other, so that the deepest failure is named.
 */
export function failureOf(
  machine: string,
  names: readonly string[],
  before: Components,
  now: Components,
): SlipwayError | undefined {
  const failure = (name: string, what: string, source: string, text: string): SlipwayError =>
    new SlipwayError(`${name} ${what} on ${machine}: ${text.split('\n').at(-1)}`, {
      code: name === 'kubelet' ? 'KUBELET_FAILED' : 'COMPONENT_FAILED',
      subject: machineSubject(machine),
      evidence: [{ source: `${source} on ${machine}`, text }],
      fix: `Mend what ${name} complains of, in the spec if it stands there, then repeat the command. The machines are kept.`,
    });

  const exits = now.kubeletErrors.filter((line) => !/Error syncing pod|Could not process manifest/.test(line));
  if (now.kubeletRestarts >= 2 && exits.length >= 2)
    return failure('kubelet', 'keeps exiting', 'journal', tellingLines(exits.slice(-1)));

  for (const name of names) {
    const container = now.containers.get(name);
    const refusals = now.kubeletErrors.filter(
      (line) => line.includes(`pod="kube-system/${name}-${machine}"`) && CANNOT_START.test(line),
    );
    if (!container?.running && refusals.length >= 2) {
      const last = refusals.at(-1) ?? '';
      const reason = (/err="(.*)" pod=/.exec(last)?.[1] ?? last).replace(/\\+"/g, '"');
      return failure(name, 'cannot start', "the kubelet's journal", reason);
    }
    if (!container || container.running || container.log.length === 0) continue;
    const earlier = before.containers.get(name);
    const firstAttempt = earlier?.pod === container.pod ? earlier.attempt + (earlier.running ? 0 : 1) : 0;
    if (container.attempt > firstAttempt)
      return failure(name, 'keeps exiting', `log of ${name}`, tellingLines(container.log));
  }
  return undefined;
}
