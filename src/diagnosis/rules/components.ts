import { plural } from '../../util/words.ts';
import type { ContainerLog, RuntimeContainer } from '../snapshot.ts';
import { API, type Fault, onMachine, type Part, quote, stack } from './fault.ts';
import { lastMatch, type Line, since, tellingLine } from './log-lines.ts';
import { journalOf, lastRun, lastWords, linesOf } from './logs.ts';
import { componentOf } from './roles.ts';
import { read } from './signatures.ts';
import type { Inspected, View } from './view.ts';
import { saying } from './words.ts';

const MANIFESTS = '/etc/kubernetes/manifests';
const CONTROL_PLANE = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

export const componentLogs = (view: View, node: string, component: string): ContainerLog[] =>
  view.logsOf({ namespace: 'kube-system', name: `${component}-${node}` });

export function isManifestMissing(view: View, node: string, component: string): boolean {
  const manifests = view.hostOf(node)?.manifests;
  return !!manifests && manifests[`${component}.yaml`] === undefined;
}

/** The log of the same component where it runs. */
export function healthyLines(view: View, node: string, component: string): Line[] {
  const peer = view.inspected.find(
    (other) => other.name !== node && other.role !== 'worker' && containersOf(other, component)[0]?.state === 'running',
  );
  return peer ? linesOf(view, componentLogs(view, peer.name, component)) : [];
}

/** What a control-plane component calls on. An API server uses the etcd beside it, if there is one. */
export function dependencies(node: string, component: string): Part[] {
  const own: Part[] = [`port/${node}/${component}`, `certificates/${node}`];
  if (component === 'etcd') return [...own, `disk/${node}`];
  if (component === 'kube-apiserver') return [`etcd/${node}`, `component/${node}/etcd`, ...own, 'etcd'];
  return [
    `apiserver/${node}`,
    `component/${node}/kube-apiserver`,
    ...own,
    'etcd',
    ...(CONTROL_PLANE.includes(component) ? [] : API.slice(0, 1)),
  ];
}

/** The one that runs, then the newest. */
const containersOf = ({ name, host }: Inspected, component: string): RuntimeContainer[] =>
  (host.containers ?? [])
    .filter(({ pod = '', name: own }) => componentOf(pod, name) === component && pod !== component && own !== 'POD')
    .sort(
      (a, b) =>
        Number(b.state === 'running') - Number(a.state === 'running') ||
        (b.createdAt ?? '').localeCompare(a.createdAt ?? ''),
    );

function expected(view: View, { name, role, host }: Inspected): string[] {
  const isMember = role === 'etcd' || view.snapshot.etcd?.some(({ machine }) => machine === name);
  const holders = ['kube-vip', 'keepalived'].filter((each) => host.manifests?.[`${each}.yaml`] !== undefined);
  return [...(isMember ? ['etcd'] : []), ...(role === 'control-plane' ? CONTROL_PLANE : []), ...holders];
}

function judge(view: View, machine: Inspected, component: string, quorumLost: boolean): Fault | undefined {
  const { name, host } = machine;
  const [latest] = containersOf(machine, component);
  const file = `${MANIFESTS}/${component}.yaml`;
  const common = { breaks: [`component/${name}/${component}`], effect: `${component} is down` } as const;
  const fresh = view.age(latest?.createdAt) < 10;
  const flapping =
    latest?.state === 'running' && fresh && (latest.attempt ?? 0) >= 3 && (host.uptimeSeconds ?? Infinity) > 120;
  // The kubelet goes by what is in a manifest, not by its name.
  const renamed = Object.values(host.manifests ?? {}).some((text) =>
    new RegExp(`^  name: ${component}$`, 'm').test(text),
  );

  if (isManifestMissing(view, name, component) && !renamed) {
    return onMachine(name, 'STATIC_POD_MISSING', {
      ...common,
      summary: (where) => `${component} does not run on ${where}: its manifest ${file} is missing.`,
      evidence: [quote(`${name}: ${MANIFESTS}`, `holds ${Object.keys(host.manifests ?? {}).join(', ') || 'nothing'}`)],
      fix: `Put ${component}.yaml back, or write it again with \`kubeadm init phase\`.`,
      ...(component === 'etcd' && quorumLost && { breaks: [], needs: ['quorum'], effect: undefined }),
      suspect: view.changing,
    });
  }
  if (latest?.state === 'running' && !flapping) return undefined;

  // What the kubelet said before it made the latest container, it has since got past.
  const journal = since(journalOf(view, machine, 'kubelet', 90), Date.parse(latest?.createdAt ?? '') || 0);
  const refusal = lastMatch(
    journal.filter(({ message }) => message.includes(file)),
    /Could not process manifest|Unable to (read|process)/,
  );
  if (refusal) {
    return onMachine(name, 'STATIC_POD_INVALID', {
      ...common,
      summary: (where) =>
        `The kubelet on ${where} cannot use ${file}${saying(refusal.replace(/err=".*yaml"?: (?=couldn't|invalid)/, 'err="'))}`,
      group: component,
      evidence: [quote(`${name}: kubelet`, refusal)],
      fix: `Correct ${file}. The kubelet picks it up by itself.`,
    });
  }
  if (!host.containers || host.runtime?.criError) return undefined;

  const logs = componentLogs(view, name, component);
  const complaint = tellingLine(
    journal.filter(
      ({ message }) =>
        message.includes(`${component}-${name}`) &&
        !/CrashLoopBackOff|mirror pod|status for pod|Failed to update status|write event|rejected event/.test(message),
    ),
  );
  const blocked = /ErrImage|ImagePull|CreateContainer|RunContainerError|CreatePodSandbox|MountVolume/.test(
    complaint ?? '',
  );
  if ((latest?.state === 'exited' || flapping) && !blocked) {
    const line = lastWords(lastRun(view, logs, flapping), healthyLines(view, name, component));
    const reading = read(line);
    const limited = /limits:\s+(cpu: \S+\s+)?memory: (\S+)/.exec(host.manifests?.[`${component}.yaml`] ?? '')?.[2];
    const killed = lastMatch(
      journalOf(view, machine, 'kernel', 300),
      new RegExp(`Killed process \\d+ \\(${component.slice(0, 15)}`),
    );
    return onMachine(name, 'COMPONENT_CRASHING', {
      ...common,
      summary: (where) => `${component} keeps exiting on ${where}${saying(killed ?? line)}`,
      group: `${component} ${reading?.fix}`,
      confidence: reading ? 'high' : 'medium',
      evidence: [
        quote(`${name}: ${component} log`, line),
        quote(
          `${name}: runtime`,
          `${component} ${latest?.state === 'exited' ? 'has exited' : `is ${latest?.state}`} after ${plural(latest?.attempt ?? 0, 'restart')}${limited ? `; its memory limit is ${limited}` : ''}`,
        ),
        quote(`${name}: kubelet`, complaint),
      ],
      fix: `${reading?.fix ?? 'Correct what its log reports.'} Its settings are in ${file}.`,
      needs: reading?.own ? [] : [...dependencies(name, component), ...stack(name)],
      // A component that lost its lease exits once, and is started again at once.
      suspect:
        !reading?.own && (latest?.attempt ?? 0) === 0 && (view.changing || /leader.?election lost/i.test(line ?? '')),
      permanent: reading?.own && (latest?.attempt ?? 0) >= 2,
      compare: true,
    });
  }
  return onMachine(name, 'COMPONENT_NOT_RUNNING', {
    ...common,
    summary: (where) => `The kubelet on ${where} does not start ${component}${saying(complaint)}`,
    group: component,
    confidence: complaint ? 'high' : 'medium',
    evidence: [quote(`${name}: kubelet`, complaint), quote(`${name}: runtime`, `no ${component} container runs`)],
    fix: `Check the image, command and volumes in ${file}, and the kubelet's staticPodPath.`,
    needs: [`sandbox/${name}`, ...stack(name), ...(complaint ? [] : dependencies(name, component))],
    suspect: (view.changing && !blocked) || (latest?.state === 'created' && fresh),
    compare: true,
  });
}

/** The static pods of the control plane, as their machines show them. */
export function* components(view: View, quorumLost: boolean): Iterable<Fault> {
  for (const machine of view.inspected) {
    for (const component of view.isBeingSetUp(machine) ? [] : expected(view, machine)) {
      const fault = judge(view, machine, component, quorumLost);
      if (fault) yield fault;
    }
  }
}

export const isJudgedOnItsMachine = (view: View, node: string, component: string): boolean => {
  const machine = view.machines.get(node);
  return !!machine?.host?.containers && expected(view, { ...machine, host: machine.host }).includes(component);
};
