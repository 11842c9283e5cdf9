import { few, plural } from '../../util/words.ts';
import type { ApiContainer, ApiContainerState, ApiContainerStatus } from '../snapshot.ts';
import { dependencies } from './components.ts';
import { LOOP_FIX } from './dns.ts';
import { type Fault, type Part, quote } from './fault.ts';
import { uplinksOf } from './links.ts';
import { lastMatch, type Line, parseLog } from './log-lines.ts';
import { lastWords } from './logs.ts';
import { containerIn, ground, type Patient, podFault } from './pod-fault.ts';
import { isDns, rolesOf } from './roles.ts';
import { testimony } from './testimony.ts';
import { partsDialled, read } from './signatures.ts';
import { isMirror, isReady, lastSeen } from './view.ts';
import { saying, unique } from './words.ts';

type Ending = NonNullable<ApiContainerState['terminated']>;

interface Setting {
  readonly name: string;
  readonly value: string;
}

const NO_INTERFACE =
  /(unable to|could ?n[o']t|cannot|failed to) (auto-?detect|find|match|determine|detect).{0,60}(interface|iface|device)|no (valid |such |matching |network |host )*interfaces?\b|(interface|iface|link) .{0,40}(not found|does not exist)/i;

/** How it last ended, if that is part of a trouble which goes on. */
export function endingOf({ view, pod }: Patient, status: ApiContainerStatus, isInit: boolean): Ending | undefined {
  const { state, lastState, restartCount } = status;
  if (state?.waiting?.reason === 'CrashLoopBackOff') return lastState?.terminated ?? { exitCode: 1 };
  // The runtime reports this of containers that a reboot ended.
  const ending = [state?.terminated ?? lastState?.terminated].find(
    (each) => each?.reason !== 'Unknown' && each?.reason !== 'ContainerStatusUnknown',
  );
  if (!ending) return undefined;
  if (state?.terminated) {
    const meantToEnd = isInit || (pod.spec.restartPolicy ?? 'Always') !== 'Always';
    return ending.exitCode !== 0 || (!meantToEnd && restartCount > 0) ? ending : undefined;
  }
  // A container that crashes again and again is often seen between two crashes.
  const lived = (Date.parse(ending.finishedAt ?? '') - Date.parse(ending.startedAt ?? '')) / 1000 || 0;
  const running = view.age(state?.running?.startedAt, 0);
  const again = restartCount >= (status.ready && ending.reason !== 'OOMKilled' ? 2 : 1);
  return again && lived < 120 && running < lived + 3 ? ending : undefined;
}

/** Variables and `--flag=value` arguments. */
const settingsOf = (container: ApiContainer | undefined): Setting[] => [
  ...(container?.env ?? []).map(({ name, value = '' }) => ({ name, value })),
  ...[...(container?.command ?? []), ...(container?.args ?? [])].flatMap((word) => {
    const [, name, value = ''] = /^(--?[\w.-]+)(?:=(.*))?$/.exec(word) ?? [];
    return name ? [{ name, value }] : [];
  }),
];

function interfaceFault(sick: Patient, container: string, lines: readonly Line[]): Fault | undefined {
  const { view, pod, node, name, home } = sick;
  const line = pod.spec.hostNetwork ? lastMatch(lines, NO_INTERFACE) : undefined;
  if (!line) return undefined;
  const setting = settingsOf(containerIn(pod, container)).find(
    (each) => each.value && (/iface|interface|devices?$/i.test(each.name) || each.value.startsWith('interface=')),
  );
  const pattern =
    setting?.value.replace(/^interface=/, '') ?? /\[([^\]]+)\]/.exec(line.slice(line.search(NO_INTERFACE)))?.[1];
  const names = unique(uplinksOf(view.hostOf(node)).map((link) => link.name));
  const real = names.length > 0 ? ` (the nodes have ${few(names, 5)})` : '';
  return podFault(sick, 'CNI_INTERFACE_UNMATCHED', {
    summary: (where) =>
      `${name} crashes on ${where}: no interface matches ${pattern ? `"${pattern}"` : 'its settings'}${real}.`,
    evidence: [quote('log', line), setting && quote(home, `${setting.name}=${setting.value}`)],
    fix: `Set ${setting?.name ?? 'the interface'} on ${home} to an interface that the nodes have, or select it by the node's address.`,
    effect: `${name} crashes`,
    permanent: setting && isHopeless(sick, container, setting),
  });
}

/** It has failed thrice with a setting and an image that its owner still asks for. */
function isHopeless({ view, pod, owner }: Patient, container: string, setting: Setting): boolean {
  const template = view.workloads.get(`DaemonSet/${owner.namespace}/${owner.name}`)?.spec?.template?.spec;
  const wanted = template && containerIn({ ...pod, spec: template }, container);
  const statuses = [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])];
  return (
    statuses.some(({ name, restartCount }) => name === container && restartCount >= 2) &&
    wanted?.image === containerIn(pod, container)?.image &&
    settingsOf(wanted).some(({ name, value }) => name === setting.name && value === setting.value)
  );
}

/** What a running container's own trouble can come from. */
export function needsOf(sick: Patient, line: string | undefined): Part[] {
  const { view, pod, node, name } = sick;
  if (read(line)?.own) return [];
  const calls = isMirror(pod.metadata)
    ? dependencies(node, name)
    : partsDialled(view, line, pod.metadata.namespace, node);
  const network = pod.spec.hostNetwork || calls.length === 0 ? [] : [`network/${node}` as const];
  return [...calls, ...network, ...ground(sick).filter((part) => !part.startsWith('node/'))];
}

export function crashFault(sick: Patient, status: ApiContainerStatus, ending: Ending): Fault {
  const { view, pod, name, home, node } = sick;
  const container = containerIn(pod, status.name);
  const who =
    pod.spec.containers.length + (pod.spec.initContainers?.length ?? 0) > 1 && status.name !== name
      ? `${name} (container ${status.name})`
      : name;
  const said = testimony(sick, status, true);
  const line = said.telling ?? said.last ?? lastWords(parseLog(ending.message, view.now), []);
  const state = quote(
    `Pod ${pod.metadata.name}`,
    `${status.name} ended with code ${ending.exitCode} (${ending.reason ?? 'Error'}), after ${plural(status.restartCount, 'restart')}`,
  );
  const common = { group: status.name, effect: `${name} crashes` };

  if (ending.reason === 'OOMKilled') {
    const limit = container?.resources?.limits?.memory;
    return podFault(sick, 'CONTAINER_OUT_OF_MEMORY', {
      ...common,
      summary: (where) =>
        `${who} is killed on ${where} for using more memory than ${limit ? `its limit of ${limit}` : 'the node has'}.`,
      evidence: [state],
      fix: `Raise the memory limit on ${home}, or make the program use less.`,
      needs: limit ? [] : [`host/${node}`],
    });
  }
  if (ending.reason === 'StartError' || ending.reason === 'ContainerCannotRun')
    return startFault(sick, status, ending.message);

  const probe = view
    .warnings('Pod', pod.metadata)
    .find(({ message = '' }) => /^(Liveness|Startup) probe (failed|errored)/.test(message));
  // Killed by the kubelet: by SIGKILL, by SIGTERM, or leaving in good order when asked.
  if (
    probe &&
    [0, 2, 137, 143].includes(ending.exitCode) &&
    view.age(lastSeen(probe)) < view.age(ending.startedAt, 600) + 1
  ) {
    return podFault(sick, 'LIVENESS_PROBE_FAILING', {
      ...common,
      summary: (where) => `${who} is restarted again and again on ${where}${saying(probe.message)}`,
      evidence: [quote('event', probe.message), state, quote('log', line)],
      fix: `Correct the probe's port, path or timing on ${home}, or repair what keeps the program from answering.`,
      needs: [
        ...needsOf(sick, line),
        ...(/timeout|deadline/.test(probe.message ?? '') ? [`filter/${node}` as const] : []),
      ],
    });
  }
  const unmatched = interfaceFault(sick, status.name, said.lines);
  if (unmatched) return unmatched;

  const loop = isDns(pod) ? lastMatch(said.lines, /plugin\/loop/) : undefined;
  if (loop) {
    return podFault(sick, 'RESOLVER_LOOPBACK', {
      ...common,
      summary: (where) => `${name} crashes on ${where}: the name server that it forwards to is itself.`,
      evidence: [quote('log', loop), state],
      fix: `${LOOP_FIX} Check the Corefile's forward line too.`,
      needs: [`resolver/${node}`],
    });
  }
  const reading = read(line);
  const named = settingsOf(container).find(
    (each) =>
      line &&
      ((each.value.length > 3 && line.includes(each.value)) || (each.name.length > 3 && line.includes(each.name))),
  );
  const isSystem = rolesOf(view, pod).length > 0;
  return podFault(sick, isMirror(pod.metadata) ? 'COMPONENT_CRASHING' : 'CONTAINER_CRASHING', {
    ...common,
    summary: (where) =>
      `${who} ${ending.exitCode === 0 ? 'keeps exiting' : 'crashes'} on ${where}${saying(line ?? `exit code ${ending.exitCode}`)}`,
    confidence: line ? 'high' : 'medium',
    evidence: [quote('log', line), state, named && quote(home, `${named.name}=${named.value}`)],
    fix: `${reading?.fix ?? 'Correct what its log reports.'} ${named ? `See ${named.name} on` : 'Its settings are in'} ${home}.`,
    needs: needsOf(sick, line),
    // A Job tries again by design, and what starts before its dependencies may fail once.
    suspect:
      sick.owner.kind === 'Job' ? status.restartCount < 2 : isSystem && status.restartCount === 0 && sick.age < 10,
    compare: isSystem && view.podsOf(sick.owner).slice(0, 20).some(isReady),
  });
}

export function startFault(sick: Patient, { name: container }: ApiContainerStatus, message: string | undefined): Fault {
  const reason = message?.replace(/^.*(container process|container init|runc create failed): /s, '');
  const ofNode = !/exec: |executable file|runAsNonRoot|non-root|mounting|no command/i.test(message ?? '');
  return podFault(sick, 'CONTAINER_CANNOT_START', {
    summary: (where) => `The container ${container} of ${sick.name} cannot be started on ${where}${saying(reason)}`,
    group: container,
    evidence: [quote('container', message)],
    fix: `${read(reason)?.fix ?? 'Correct its command, mounts or security context.'} Its settings are in ${sick.home}.`,
    needs: ofNode ? [`sandbox/${sick.node}`, ...ground(sick)] : [],
    compare: ofNode,
  });
}
