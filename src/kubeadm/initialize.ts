import { parse, parseAllDocuments, stringify } from 'yaml';
import type { Host } from '../host/host.ts';
import { runScript } from '../host/script.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Release } from '../release/release.ts';
import { minorOf } from '../spec/versions.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { initPhase, KUBEADM_CONFIG } from './config.ts';

/** Each phase that uses the API first makes the administrators' role binding. In 1.29, the loser of that race fails. */
const API_PHASES = 'initialize';

/** Stores kubeadm's and the kubelets' settings in the cluster and lets nodes join, as `kubeadm init` does. */
export async function initializeCluster(host: Host, signal: AbortSignal): Promise<void> {
  const text = [initPhase('upload-config all'), initPhase('bootstrap-token --skip-token-print')].join('\n');
  await runScript(host, { purpose: "store the cluster's configuration", lock: API_PHASES, text }, signal);
}

export async function installKubeProxy(host: Host, signal: AbortSignal): Promise<void> {
  await runScript(
    host,
    { purpose: 'install kube-proxy', lock: API_PHASES, text: initPhase('addon kube-proxy') },
    signal,
  );
}

export const KUBE_PROXY_PATH = '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy';

/** Changes the image and the feature gates, and like `kubeadm upgrade` keeps whatever else the user has set. */
export async function updateKubeProxy(
  api: KubeClient,
  { image, featureGates }: { image: string; featureGates: Record<string, boolean> },
  signal: AbortSignal,
): Promise<void> {
  const path = '/api/v1/namespaces/kube-system/configmaps/kube-proxy';
  const { data } = await api.get<{ data: { 'config.conf': string } }>(path, signal);
  const config = { ...(parse(data['config.conf'], { version: '1.1' }) as object), featureGates };
  await api.patch(path, { data: { 'config.conf': stringify(config, { version: '1.1' }) } }, 'merge', signal);
  const gates = Object.keys(featureGates).length > 0 ? fingerprint(featureGates) : null;
  const template = {
    metadata: { annotations: { 'slipway.dev/feature-gates': gates } },
    spec: { containers: [{ name: 'kube-proxy', image }] },
  };
  await api.patch(KUBE_PROXY_PATH, { spec: { template } }, 'strategic', signal);
}

interface Workload {
  spec: { template: { spec: { affinity?: object; containers: { readinessProbe?: object }[] } } };
}

async function printCoredns(host: Host, { version }: Release, signal: AbortSignal): Promise<string> {
  // Before 1.32 kubeadm refuses --print-manifest beside --config, but its dry run shows each object behind a tab.
  const dryRun = minorOf(version) < 32;
  const phase = `kubeadm init phase addon coredns --config ${KUBEADM_CONFIG}`;
  const text = dryRun
    ? `${phase} --dry-run\nrm -rf /etc/kubernetes/tmp/kubeadm-init-dryrun*`
    : `${phase} --print-manifest`;
  const output = await runScript(host, { purpose: "print CoreDNS's manifest", text }, signal);
  const marked = dryRun ? output.replace(/^\[dryrun\] Attached object:$/gm, '---').replace(/^\t/gm, '') : output;
  // kubeadm's own remarks, which begin with the phase in brackets, come on the same stream, and it leaves out the
  // line break after a document's marker.
  return marked.replace(/^\[\w+\] .*\n/gm, '').replace(/^---/gm, '---\n');
}

/** kubeadm's own CoreDNS objects. With `spread`, its two pods never share a node, so that any one node can fail. */
export async function corednsObjects(
  host: Host,
  release: Release,
  spread: boolean,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const printed = await printCoredns(host, release, signal);
  // CoreDNS learnt the cache's `disable` lines in 1.9.4, and older ones refuse to start on them.
  const tooOld = /^v1\.[0-8]\./.test(release.corednsTag);
  const manifest = tooOld ? printed.replace(/^ *disable (success|denial) .*\n/gm, '') : printed;
  const objects = parseAllDocuments(manifest, { version: '1.1' })
    .map((document) => document.toJS() as KubeObject | null)
    .filter((object) => object !== null);
  for (const deployment of objects.filter(({ kind }) => kind === 'Deployment')) {
    const pod = (deployment as unknown as Workload).spec.template.spec;
    // At kubeadm's ten seconds, a first probe that comes too early keeps DNS out of service for that long.
    for (const container of pod.containers)
      container.readinessProbe = { ...container.readinessProbe, periodSeconds: 1, failureThreshold: 10 };
    if (!spread) continue;
    const apart = { labelSelector: { matchLabels: { 'k8s-app': 'kube-dns' } }, topologyKey: 'kubernetes.io/hostname' };
    pod.affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
  }
  // The Deployment goes last, so that its first pods find their account and their configuration.
  return objects.toSorted((a, b) => Number(a.kind === 'Deployment') - Number(b.kind === 'Deployment'));
}
