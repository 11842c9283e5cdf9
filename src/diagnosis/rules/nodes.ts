import { UNINITIALIZED } from '../../kube/objects.ts';
import { minorOf } from '../../spec/versions.ts';
import type { ApiNode } from '../snapshot.ts';
import { API, CONTROLLERS, type Fault, onMachine, onNode, quote, stack } from './fault.ts';
import { wayToApi } from './kubelet.ts';
import { tellingJournalLine } from './logs.ts';
import { conditionIn, isActive, isReady, type View } from './view.ts';
import { groupBy, inSeconds, saying } from './words.ts';

/** Two renewals of the lease were missed. */
const SILENT_SECONDS = 22;
/** A new node takes this long to get its network and its cloud controller's blessing. */
export const NEW_NODE_SECONDS = 30;
export const NETWORK_TROUBLE = /network (plugin|not ready)|NetworkPluginNotReady|cni (plugin|config)/i;

function journalLine(view: View, name: string): string | undefined {
  const host = view.hostOf(name);
  return host && tellingJournalLine(view, { name, host }, 'kubelet', 60);
}

function readiness(view: View, node: ApiNode): Fault | undefined {
  const { name, creationTimestamp } = node.metadata;
  const ready = conditionIn(node, 'Ready');
  const heartbeat = view.heartbeatAge(name) ?? 0;
  const breaks = [`node/${name}`, `room/${name}`] as const;
  // A node whose clock is behind writes old times into a lease that it does renew.
  const silent =
    heartbeat > SILENT_SECONDS && !view.ranProbe(name) && !(heartbeat > 120 && isReady(node) && !view.hostOf(name));
  if (ready?.status === 'Unknown' || silent) {
    return onNode(name, 'KUBELET_SILENT', {
      summary: (where) =>
        `The kubelet on ${where} has stopped reporting: it or its machine is down, or cut off from the API.`,
      confidence: 'medium',
      evidence: [
        quote(`Node ${name}`, isReady(node) ? undefined : ready?.message),
        quote(`lease of ${name}`, silent ? `last renewed ${inSeconds(heartbeat)} ago` : undefined),
        quote(`${name}: kubelet`, journalLine(view, name)),
      ],
      fix: 'Check that the machine is up, then read `journalctl -u kubelet` there.',
      breaks: [...breaks, `silent/${name}`],
      needs: [...stack(name), ...wayToApi(name)],
      effect: 'no status is reported',
      compare: true,
    });
  }
  if (isReady(node) || NETWORK_TROUBLE.test(ready?.message ?? '')) return undefined;
  return onNode(name, 'NODE_NOT_READY', {
    summary: (where) => `The kubelet reports that ${where} is not Ready${saying(ready?.message)}`,
    group: ready?.message?.replace(/\d+/g, ''),
    confidence: 'medium',
    evidence: [quote(`Node ${name}`, ready?.message), quote(`${name}: kubelet`, journalLine(view, name))],
    fix: 'Read `journalctl -u kubelet -u containerd` there.',
    breaks,
    needs: stack(name),
    effect: 'the node is not Ready',
    suspect: view.age(creationTimestamp) < NEW_NODE_SECONDS || view.age(ready?.lastTransitionTime) < 5,
    compare: true,
  });
}

function* limits(view: View, node: ApiNode): Iterable<Fault> {
  const { name } = node.metadata;
  for (const { type, status, message } of node.status?.conditions ?? []) {
    if (status !== 'True' || !/Pressure$|^(KernelDeadlock|ReadonlyFilesystem)$/.test(type)) continue;
    const event = view.warnings('Node', node.metadata).find(({ reason = '' }) => /Evict|Disk|OOM|Image/.test(reason));
    yield onNode(name, 'NODE_PRESSURE', {
      summary: (where) => `${type} is reported on ${where}, which evicts pods and takes no new ones.`,
      evidence: [quote(`Node ${name}`, message ?? type), quote('event', event?.message)],
      fix: "Free that resource on the node, or correct the kubelet's eviction thresholds. The condition clears five minutes later.",
      breaks: [`room/${name}`],
      needs: stack(name, 'host'),
      effect: type,
      compare: true,
    });
  }
  if (node.spec?.unschedulable) {
    yield onNode(name, 'NODE_CORDONED', {
      summary: (where) => `Pods have nowhere to go with ${where} cordoned.`,
      evidence: [quote(`Node ${name}`, 'spec.unschedulable is true')],
      fix: `Run \`kubectl uncordon ${name}\` once the work on it is done.`,
      breaks: [`cordon/${name}`],
      suspect: true,
    });
  }
  const version = node.status?.nodeInfo?.kubeletVersion ?? '';
  const behind = minorOf(view.api.version ?? '') - minorOf(version);
  if (behind < 0 || behind > 3) {
    yield onNode(name, 'VERSION_SKEW', {
      summary: (where) =>
        `The kubelet on ${where} is ${version}, which an API server of ${view.api.version} does not support.`,
      evidence: [quote(`Node ${name}`, `kubeletVersion ${version}`)],
      fix: 'Run a kubelet that is no newer than the API server, and at most three minor versions older.',
      breaks: [`version/${name}`],
      suspect: view.changing,
    });
  }
}

function* cloudProvider(view: View): Iterable<Fault> {
  const waiting = [...view.nodes.values()].filter(({ spec }) => spec?.taints?.some(({ key }) => key === UNINITIALIZED));
  if (waiting.length === 0) return;
  const controllers = view.pods.filter(
    (pod) => isActive(pod) && /cloud-controller|cloud-provider|-ccm\b|-cpi\b/.test(pod.metadata.name),
  );
  const [controller] = controllers;
  const state =
    !controller && !view.hasAll('pods')
      ? 'none has initialised them'
      : !controller
        ? 'none is installed'
        : `${view.ownerOf(controller).name} ${controllers.some(isReady) ? 'runs but has not initialised them' : 'does not run'}`;
  for (const { metadata, spec } of waiting) {
    yield onNode(metadata.name, 'CLOUD_PROVIDER_UNINITIALIZED', {
      summary: (where) => `The kubelet on ${where} waits for an external cloud controller, and ${state}.`,
      evidence: [
        quote(`Node ${metadata.name}`, `taint ${UNINITIALIZED}; providerID ${spec?.providerID ?? 'is not set'}`),
      ],
      fix: "Install or repair the cloud controller, or drop the kubelet's --cloud-provider=external. Removing the taint only hides it.",
      breaks: [`room/${metadata.name}`],
      needs: controllers.slice(0, 3).map((pod) => `pod/${pod.metadata.namespace}/${pod.metadata.name}` as const),
      effect: 'the cloud controller has not initialised the node',
      // A controller may be about to be installed, or may run outside a foreign cluster.
      suspect:
        (!!controller || view.changing || view.snapshot.origin !== 'slipway') &&
        view.age(metadata.creationTimestamp) < (controller ? NEW_NODE_SECONDS : 10),
    });
  }
}

export function* nodes(view: View): Iterable<Fault> {
  for (const node of view.nodes.values()) {
    const fault = readiness(view, node);
    if (fault) yield fault;
    yield* limits(view, node);
  }
  yield* cloudProvider(view);
}

export function* registration(view: View): Iterable<Fault> {
  for (const machine of view.api.nodes ? view.machines.values() : []) {
    const { name, role } = machine;
    if (role === 'etcd' || view.nodes.has(name)) continue;
    const line = journalLine(view, name);
    yield onMachine(name, 'NODE_NOT_REGISTERED', {
      summary: (where) => `There is no Node for ${where}: it never joined, or its Node was deleted.`,
      confidence: 'medium',
      evidence: [quote('API', `no Node is named ${name}`), quote(`${name}: kubelet`, line)],
      fix: 'Restart its kubelet, which registers when it starts, or run `slipway apply` to join it.',
      breaks: [`node/${name}`, `registration/${name}`],
      needs: [...stack(name), ...wayToApi(name)],
      effect: 'no Node is registered',
      suspect: view.changing,
      compare: true,
    });
  }
  const pending = groupBy(view.api.certificateSigningRequests, ({ spec, status }) =>
    status?.conditions?.length ? undefined : /^system:node:(.+)/.exec(String(spec?.username))?.[1],
  );
  for (const [name, [request]] of pending) {
    const serving = String(request?.spec?.signerName).endsWith('kubelet-serving');
    yield onNode(name, 'CERTIFICATE_REQUEST_PENDING', {
      summary: (where) =>
        `The kubelet on ${where} waits for its ${serving ? 'serving' : 'client'} certificate to be approved.`,
      confidence: 'medium',
      evidence: [quote('CertificateSigningRequest', `${request?.metadata.name} is pending`)],
      fix: 'Check the request, then run `kubectl certificate approve` on it.',
      breaks: [serving ? `serving/${name}` : `uplink/${name}`],
      needs: serving ? API : CONTROLLERS,
      suspect: true,
    });
  }
}
