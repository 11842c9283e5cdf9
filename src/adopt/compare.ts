import { isDeepStrictEqual } from 'node:util';
import { apiServerFlags } from '../kubeadm/api-server.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import { defaultCluster, type LoadedSpec } from '../spec/load.ts';
import type { Cluster } from '../spec/schema.ts';
import type { Inherited } from '../state/adopted.ts';
import { without } from './found.ts';
import { setAt, valueAt } from './inherit.ts';

type Path = readonly string[];

const PODS = ['apiServer', 'controllerManager', 'scheduler'] as const;
const split = (...paths: string[]): Path[] => paths.map((path) => path.split('.'));

/** A file that says otherwise is of another cluster. */
const FIXED = split('network.pods', 'network.services', 'network.dnsDomain');
/** The cluster's own stay, whatever the file says. */
const LEFT_ALONE = split(
  'network.plugin',
  'kubernetes.kubeProxy.mode',
  'kubernetes.encryptSecrets',
  'endpoint',
  'release.imageRepository',
);
const VALUES = split(
  ...['certSANs', 'featureGates', 'oidc', 'audit.enabled'].map((field) => `kubernetes.${field}`),
  ...PODS.map((pod) => `kubernetes.${pod}.extraVolumes`),
);
const MAPS = split(
  ...[...PODS, 'etcd', 'kubelet'].map((part) => `kubernetes.${part}.extraArgs`),
  'kubernetes.kubelet.config',
);

/** The places of all the settings that can be read from a running cluster. */
function observable(file: Cluster, running: Cluster): Path[] {
  const groups = [['controlPlane'], ...running.spec.workers.map(({ name }) => ['workers', name])];
  const inGroups = (...paths: string[]): Path[] =>
    groups.flatMap((group) => split(...paths).map((path) => [...group, ...path]));
  const keysAt = (path: Path): Path[] =>
    Object.keys({ ...(valueAt(file, path) as object), ...(valueAt(running, path) as object) }).map((key) => [
      ...path,
      key,
    ]);
  const maps = [...MAPS, ...inGroups('labels', 'kubelet.extraArgs', 'kubelet.config')];
  return [...FIXED, ...LEFT_ALONE, ...VALUES, ...inGroups('taints'), ...maps.flatMap(keysAt)];
}

/** What runs as plain flags, in the file's own terms where the two mean the same. */
function inTermsOf({ spec: said }: Cluster, observed: Cluster): Cluster {
  const running = structuredClone(observed);
  const own = running.spec.kubernetes;
  const { oidc, featureGates, certSANs } = said.kubernetes;
  const ofOidc = apiServerFlags(said).filter(([flag]) => flag.startsWith('oidc-'));
  if (oidc && ofOidc.every(([flag, value]) => flag === 'oidc-ca-file' || own.apiServer.extraArgs[flag] === value)) {
    own.oidc = oidc;
    own.apiServer.extraArgs = without(
      own.apiServer.extraArgs,
      ofOidc.map(([flag]) => flag),
    );
  }
  const gates = Object.entries(featureGates).map(([gate, on]) => `${gate}=${on}`);
  const alike = (a: readonly string[] = [], b: readonly string[] = []): boolean =>
    a.toSorted().join() === b.toSorted().join();
  if (gates.length > 0 && PODS.every((pod) => alike(gates, own[pod].extraArgs['feature-gates']?.split(',')))) {
    own.featureGates = featureGates;
    for (const pod of PODS) delete own[pod].extraArgs['feature-gates'];
  }
  if (alike(certSANs, own.certSANs)) own.certSANs = certSANs;
  return running;
}

export interface Comparison {
  /** The file's spec, with what runs in the place of what it says. */
  readonly cluster: Cluster;
  readonly inherited: readonly Inherited[];
  readonly findings: readonly Finding[];
}

const shown = (value: unknown): string => (value === undefined ? 'none' : JSON.stringify(value));

/** `observed` has the file's groups. */
export function compareWithFile(file: Cluster, observed: Cluster, locate: LoadedSpec['locate']): Comparison {
  const [running, cluster, defaults] = [inTermsOf(file, observed), structuredClone(file), defaultCluster('default')];
  const inherited: Inherited[] = [];
  const findings: Finding[] = [];
  const report = (severity: Finding['severity'], path: Path, stated: unknown, value: unknown, fix: string): void => {
    const place = path.map((key, at) =>
      path[at - 1] === 'workers' ? file.spec.workers.findIndex(({ name }) => name === key) : key,
    );
    findings.push({
      code: 'ADOPT_FILE_DIFFERS',
      severity,
      subject: clusterSubject(file.metadata.name),
      message: `spec.${path.join('.')} is ${shown(stated)} in the file, and ${shown(value)} in the cluster.`,
      fix,
      location: locate(['spec', ...place]),
    });
  };
  const WRONG = 'It cannot change in a running cluster. Correct the file.';
  const LATER = "`apply` with this file would change the cluster. If that is not meant, write the cluster's value.";
  const { version } = file.spec.kubernetes;
  const runs = running.spec.kubernetes.version;
  if (version !== undefined && !`${runs}.`.startsWith(`${version}.`)) {
    report('warning', ['kubernetes', 'version'], version, runs, LATER);
    cluster.spec.kubernetes.version = runs;
  }
  const [said, found] = [file, running].map(
    ({ spec }) => spec.endpoint && `${spec.endpoint.host}:${spec.endpoint.port}`,
  );
  const implied = `${running.spec.controlPlane.hosts?.[0]?.nodeAddresses?.[0] ?? running.spec.controlPlane.hosts?.[0]?.address}:6443`;
  if (said && said !== (found ?? implied)) report('error', ['endpoint'], said, found, WRONG);

  for (const path of observable(file, running)) {
    const [stated, value] = [valueAt(file, path), valueAt(running, path)];
    if (isDeepStrictEqual(stated, value)) continue;
    setAt(cluster, path, value);
    const isSilent = isDeepStrictEqual(stated, valueAt(defaults, path));
    // Flags would override the field that the file has for them.
    const overrides =
      (file.spec.kubernetes.oidc && path[3]?.startsWith('oidc-')) ||
      (path[3] === 'feature-gates' && Object.keys(file.spec.kubernetes.featureGates).length > 0);
    if (LEFT_ALONE.includes(path) || (isSilent && !overrides)) inherited.push({ path: [...path], stated, value });
    else report(FIXED.includes(path) ? 'error' : 'warning', path, stated, value, FIXED.includes(path) ? WRONG : LATER);
  }
  if (inherited.length > 0) {
    findings.push({
      code: 'ADOPT_INHERITED',
      severity: 'info',
      subject: clusterSubject(file.metadata.name),
      message: `These stay as they run, and not as the file would have them: ${inherited.map(({ path }) => path.join('.')).join(', ')}.`,
      fix: 'Nothing. To change one, write its new value in the file.',
    });
  }
  return { cluster, inherited, findings };
}
