import type { ApiContainerStatus, ApiPod } from '../snapshot.ts';
import { isJudgedOnItsMachine } from './components.ts';
import { crashFault, endingOf, needsOf, startFault } from './crashes.ts';
import { API, type Fault, type Part, quote, stack } from './fault.ts';
import { imageFault, isImageTrouble } from './images.ts';
import { tellingLine } from './log-lines.ts';
import { recentLines } from './logs.ts';
import { testimony } from './testimony.ts';
import { containerIn, ground, type Patient, patient, podFault } from './pod-fault.ts';
import { sandboxFault } from './pod-network.ts';
import { rolesOf } from './roles.ts';
import { schedulingFault } from './scheduling.ts';
import { read } from './signatures.ts';
import { conditionIn, idOf, isMirror, isReady, lastSeen, type View } from './view.ts';
import { inSeconds, saying } from './words.ts';

/** The kubelet's first try often comes before the pod's volumes and network are there. */
const FIRST_TRY_SECONDS = 8;
const SLOW_START_SECONDS = 60;
const MISSING =
  /(configmap|secret)s? "([^"]+)" not found|couldn't find key (\S+) in (ConfigMap|Secret) (\S+)|references non-existent \w+ key/i;

function missingConfig(sick: Patient, message: string, suspect: boolean): Fault | undefined {
  const [said, kind, object] = MISSING.exec(message) ?? [];
  if (!said) return undefined;
  const what = kind && `${/secret/i.test(kind) ? 'Secret' : 'ConfigMap'} ${sick.pod.metadata.namespace}/${object}`;
  return podFault(sick, 'CONFIG_MISSING', {
    summary: what
      ? `${sick.name} cannot start: the ${what} does not exist.`
      : `${sick.name} cannot start${saying(message)}`,
    group: said,
    evidence: [quote('event', message)],
    fix: `Create ${what ? `the ${what}` : 'that key'}, or correct the reference in ${sick.home}.`,
    // The controller manager publishes the CA in each namespace.
    needs: object === 'kube-root-ca.crt' ? ['lease/kube-controller-manager', 'webhook/*'] : [],
    suspect,
  });
}

function containerFault(sick: Patient, status: ApiContainerStatus, isInit: boolean): Fault | undefined {
  const { reason, message = '' } = status.state?.waiting ?? {};
  if (isImageTrouble(reason)) return imageFault(sick, status);
  if (/^(CreateContainer|RunContainer|PostStartHook|PreStartHook|PreCreateHook)\w*Error$/.test(reason ?? '')) {
    return missingConfig(sick, message, sick.age < FIRST_TRY_SECONDS) ?? startFault(sick, status, message);
  }
  const ending = endingOf(sick, status, isInit);
  return ending && crashFault(sick, status, ending);
}

/** It has a node, and no container yet. */
function* notStarted(sick: Patient): Iterable<Fault> {
  const { view, pod, node, name, home } = sick;
  const age = Math.min(sick.age, view.age(conditionIn(pod, 'PodScheduled')?.lastTransitionTime));
  const hasSandbox = conditionIn(pod, 'PodReadyToStartContainers')?.status === 'True';
  const event = hasSandbox
    ? undefined
    : view
        .warnings('Pod', pod.metadata)
        .find(({ reason }) => reason !== 'FailedScheduling' && reason !== 'DNSConfigForming');
  const { reason = '', message = '' } = event ?? {};
  const early = age < FIRST_TRY_SECONDS;
  if (/Mount|Attach|MapVolume/.test(reason) && !/failed to sync .* cache|not registered/.test(message)) {
    yield (
      missingConfig(sick, message, early) ??
      podFault(sick, 'VOLUME_MOUNT_FAILED', {
        summary: (where) => `A volume of ${name} cannot be mounted on ${where}${saying(message)}`,
        evidence: [quote('event', message)],
        fix: `Repair the volume or its driver, or correct it in ${home}.`,
        needs: [...ground(sick), ...(/token/.test(message) ? API : [])],
        // A volume that follows its pod to another node is refused until the old node lets go.
        suspect: early || (reason === 'FailedAttachVolume' && age < 120),
      })
    );
    return;
  }
  const ofNode = /SandBox|FailedCreatePodContainer/.test(reason) && !/no runtime for|RuntimeClass|sysctl/.test(message);
  if (ofNode) yield sandboxFault(node, message, early);
  const network: Part[] = pod.spec.hostNetwork ? [] : [`network/${node}`, `cni/${node}`];
  const unseen = !pod.status?.containerStatuses && !pod.status?.initContainerStatuses;
  const absent = view.api.nodes && !view.nodes.has(node);
  const why = absent ? 'there is no such node' : message || (unseen ? 'the kubelet has not picked it up' : undefined);
  yield podFault(sick, 'POD_STUCK', {
    summary: (where) => `${name} has not started on ${where} after ${inSeconds(age)}${saying(why)}`,
    confidence: event || absent ? 'medium' : 'low',
    evidence: [quote('event', message), quote(`Pod ${pod.metadata.name}`, `Pending on ${node}`)],
    fix:
      read(message)?.fix ??
      `Read the pod's events and \`journalctl -u kubelet\` on ${node}. A large image may still be on its way.`,
    needs: [...(ofNode ? [`start/${node}` as const] : []), ...network, ...ground(sick), ...API],
    suspect:
      age <
      (event && !/NetworkNotReady|FailedMount/.test(reason)
        ? FIRST_TRY_SECONDS
        : unseen
          ? 20
          : hasSandbox
            ? 300
            : SLOW_START_SECONDS),
  });
}

/** In a rollout, a new replica gets three of the usual probe periods, or twice the time that a Ready one took. */
function allowanceBySiblings({ view, owner }: Patient): number {
  return view.once(`start of ${idOf(owner)}`, () => {
    const sibling = view.podsOf(owner).find(isReady);
    const started = sibling?.status?.containerStatuses?.[0]?.state?.running?.startedAt;
    const took = view.age(started, 0) - view.age(conditionIn(sibling, 'Ready')?.lastTransitionTime, 0);
    return sibling ? Math.min(Math.max(32, 2 * took), 600) : 0;
  });
}

const isHopeless = (line: string | undefined): boolean => !!read(line)?.own || /is forbidden: User/.test(line ?? '');

/** Its containers run, and it is not Ready. */
function unready(sick: Patient, status: ApiContainerStatus | undefined, isInit: boolean): Fault {
  const { view, pod, name, home, node } = sick;
  const spec = status && containerIn(pod, status.name);
  const running = view.age(status?.state?.running?.startedAt, sick.age);
  const probe = view
    .warnings('Pod', pod.metadata)
    .find((event) => event.reason === 'Unhealthy' && view.age(lastSeen(event)) <= running + 1);
  const line = status && testimony(sick, status, false).telling;
  const since = view.age(conditionIn(pod, 'Ready')?.lastTransitionTime, running);
  const wasReady = !isInit && running - since > 5;
  const delay = Number(spec?.readinessProbe?.initialDelaySeconds ?? 0);
  const { failureThreshold = 3, periodSeconds = 10 } = spec?.startupProbe ?? {};
  const starting =
    spec?.startupProbe && !probe?.message?.startsWith('Readiness')
      ? Number(failureThreshold) * Number(periodSeconds)
      : 0;
  const usual = !probe || isMirror(pod.metadata) ? SLOW_START_SECONDS : rolesOf(view, pod).length > 0 ? 32 : 15;
  const patience = Math.max(starting, delay + usual, allowanceBySiblings(sick));
  const what = isInit ? `still waits for its init container ${status?.name}` : 'runs but is not Ready';
  return podFault(sick, 'POD_NOT_READY', {
    summary: (where) =>
      `${name} ${what} on ${where}${saying(line ?? probe?.message ?? conditionIn(pod, 'Ready')?.message)}`,
    confidence: probe || line ? 'medium' : 'low',
    evidence: [
      quote('log', line),
      quote('event', probe?.message),
      quote(`Pod ${pod.metadata.name}`, `not Ready for ${inSeconds(since)}`),
    ],
    fix: read(line)?.fix ?? `Correct the readiness probe on ${home}, or repair what keeps the program from answering.`,
    needs: [
      ...needsOf(sick, line),
      ...(status ? [] : [`node/${node}` as const]),
      ...(/timeout|deadline/.test(probe?.message ?? '') ? [`filter/${node}` as const] : []),
    ],
    effect: `${name} is not Ready`,
    // With every container ready, only the node's state or a readiness gate holds it back.
    suspect: status
      ? !wasReady && running < (isHopeless(line) ? FIRST_TRY_SECONDS : patience)
      : since < SLOW_START_SECONDS,
  });
}

/** Pods that ended stay listed, so only a recent end says something about the present. */
function ended(sick: Patient): Fault | undefined {
  const { view, pod, name, node, owner } = sick;
  const { reason, message, conditions = [], containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const ago = Math.min(sick.age, ...conditions.map(({ lastTransitionTime }) => view.age(lastTransitionTime)));
  if (ago > (owner.kind === 'Job' ? 3600 : 300)) return undefined;
  if (reason) {
    return podFault(sick, 'POD_EVICTED', {
      summary: (where) =>
        `The kubelet on ${where} ${reason === 'Evicted' ? 'evicted' : 'refused'} ${name}${saying(message ?? reason)}`,
      evidence: [quote(`Pod ${pod.metadata.name}`, `${reason}: ${message}`)],
      fix: `Give the node more of what it lacks, or correct the requests and limits of ${sick.home}.`,
      needs: [`room/${node}`, ...stack(node, 'host')],
      effect: 'pods are evicted',
      suspect:
        ago > 60 ||
        /Shutdown|Terminated/.test(reason) ||
        view
          .podsOf(owner)
          .slice(0, 50)
          .some((other) => isReady(other) && view.age(other.metadata.creationTimestamp) <= ago + 1),
    });
  }
  const failed = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.terminated?.exitCode);
  const fault = failed?.state?.terminated && crashFault(sick, failed, failed.state.terminated);
  return fault && { ...fault, suspect: owner.kind !== 'Pod' };
}

function terminating(sick: Patient): Fault | undefined {
  const { view, pod, name, node } = sick;
  const { deletionTimestamp, finalizers = [] } = pod.metadata;
  // The timestamp is the end of the grace period.
  const overdue = view.age(deletionTimestamp, 0);
  if (overdue < (finalizers.length > 0 ? 10 : 30)) return undefined;
  const event = view.warnings('Pod', pod.metadata).find(({ reason }) => reason === 'FailedKillPod');
  return podFault(sick, 'DELETION_STUCK', {
    summary: `A pod of ${name} does not go away${saying(finalizers.length > 0 ? `the finalizer ${finalizers.join(', ')} holds it` : event?.message)}`,
    confidence: finalizers.length > 0 || event ? 'high' : 'low',
    evidence: [
      quote(`Pod ${pod.metadata.name}`, `should have been gone ${inSeconds(overdue)} ago`),
      quote('event', event?.message),
    ],
    fix:
      finalizers.length > 0
        ? 'Repair the controller that owns the finalizer, or remove the finalizer.'
        : `Read \`journalctl -u kubelet\` on ${node}.`,
    breaks: [`leaving/${pod.metadata.namespace}`],
    needs: finalizers.length > 0 ? ['lease/kube-controller-manager'] : [...ground(sick), `cni/${node}`],
    effect: 'pods do not go away',
  });
}

/** A part of the system that looks well, while its log says otherwise. */
function complaining(view: View, pod: ApiPod): Fault | undefined {
  const roles = rolesOf(view, pod).filter((role) => !/^daemon|kube-apiserver$|etcd$/.test(role));
  const errors =
    roles.length > 0
      ? recentLines(view, view.logsOf(pod.metadata), 45).filter(
          ({ level, message }) => level !== 'info' && !/HINFO|plugin\/errors/.test(message),
        )
      : [];
  const line = tellingLine(errors);
  if (!line) return undefined;
  const sick = patient(view, pod);
  const uptime = view.age(pod.status?.containerStatuses?.[0]?.state?.running?.startedAt);
  // Rights are missing for a moment whenever an API server starts.
  const denied = errors.filter(({ message }) => /is forbidden: User|Unauthorized/.test(message));
  const lasting =
    (denied.at(-1)?.time ?? 0) - (denied[0]?.time ?? 0) > 8000 && view.now - (denied.at(-1)?.time ?? 0) < 15_000;
  return podFault(sick, 'COMPONENT_ERRORS', {
    summary: (where) => `${sick.name} runs on ${where}, but reports errors${saying(line)}`,
    confidence: read(line) ? 'medium' : 'low',
    evidence: [quote('log', line)],
    fix: read(line)?.fix ?? `Correct what its log reports. Its settings are in ${sick.home}.`,
    breaks: denied.length > 0 && uptime > 20 ? roles : roles.map((role) => `hint/${role}` as const),
    needs: [...needsOf(sick, line), ...API],

    effect: undefined,
    suspect: !(lasting && uptime > 45),
  });
}

function* judge(view: View, pod: ApiPod): Iterable<Fault | undefined> {
  const { metadata, spec, status = {} } = pod;
  const { containerStatuses = [], initContainerStatuses = [] } = status;
  if (status.phase === 'Succeeded' && !metadata.deletionTimestamp) return;
  if (isReady(pod) && !metadata.deletionTimestamp) {
    if (spec.hostNetwork || metadata.namespace === 'kube-system') yield complaining(view, pod);
    if (containerStatuses.every(({ restartCount }) => restartCount === 0)) return;
  }
  const sick = patient(view, pod);
  // A mirror pod lags behind what the machine itself shows.
  if (isMirror(metadata) && isJudgedOnItsMachine(view, sick.node, sick.name)) return;
  if (metadata.deletionTimestamp) return yield terminating(sick);
  if (status.phase === 'Failed') return yield ended(sick);
  if (!spec.nodeName) return yield schedulingFault(sick);
  for (const container of [...initContainerStatuses, ...containerStatuses]) {
    const fault = containerFault(sick, container, initContainerStatuses.includes(container));
    if (fault) return yield fault;
  }
  if (isReady(pod)) return;
  const waiting = ({ ready, state }: ApiContainerStatus): boolean => !ready && !!state?.running;
  const init = initContainerStatuses.find(waiting);
  const main = containerStatuses.find(waiting);
  if (sick.owner.kind === 'Job' && status.phase === 'Running') return;
  if (init || main || status.phase === 'Running') yield unready(sick, init ?? main, !!init);
  else yield* notStarted(sick);
}

export function* pods(view: View): Iterable<Fault> {
  for (const pod of view.pods) for (const fault of judge(view, pod)) if (fault) yield fault;
}
