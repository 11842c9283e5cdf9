import { SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, isError, type Subject } from '../model/finding.ts';
import type { ReleaseSource } from '../release/release.ts';
import { parseSpec } from '../spec/load.ts';
import type { Cluster, ClusterSpec } from '../spec/schema.ts';
import { nthAddress } from '../util/cidr.ts';
import { componentOn, type OwnSettings } from './components.ts';
import { disputedIn, type Found, type FoundMachine, Remarks, sharedBy, without } from './found.ts';
import { marksOf, workerGroups } from './groups.ts';
import { hasServingBootstrap, type OwnKubelet, ownKubelet, reviewKubelet } from './kubelet.ts';
import { endpointOf, networkOfCluster, ownNames } from './network.ts';
import { carriedPaths, reviewSurroundings } from './surroundings.ts';
import { plainVersion, reviewVersions } from './versions.ts';

export interface Wishes {
  readonly name: string;
  readonly source: ReleaseSource;
  readonly provider: ClusterSpec['provider'];
  /** The group of each worker, where the user's file decides that. */
  readonly groupOf?: ((machine: FoundMachine) => string) | undefined;
}

/** A running cluster in Slipway's terms. */
export interface Description {
  readonly cluster: Cluster;
  /** By the names of the groups. */
  readonly members: ReadonlyMap<string, readonly FoundMachine[]>;
  readonly version: string;
  readonly etcdTag: string | undefined;
  readonly allocatesPodRanges: boolean;
  /** On the first control plane. */
  readonly carriedPaths: readonly string[];
}

const unlessEmpty = (key: string, value: object): object => (Object.keys(value).length > 0 ? { [key]: value } : {});

const podSettings = ({ extraArgs, mounts }: OwnSettings): object => ({
  extraArgs,
  ...unlessEmpty(
    'extraVolumes',
    mounts.map(({ hostPath, path, readOnly }) => ({
      hostPath,
      ...(path !== hostPath && { path }),
      ...(readOnly && { readOnly }),
    })),
  ),
});

const kubeletSettings = ({ extraArgs, config }: OwnKubelet): object => ({
  extraArgs,
  ...unlessEmpty('config', config),
});

/** What all kubelets have is the cluster's, and the rest is their groups'. */
class Kubelets {
  readonly ofCluster: OwnKubelet;
  readonly #own: Map<FoundMachine, OwnKubelet>;

  constructor({ machines }: Found, basis: Parameters<typeof ownKubelet>[1]) {
    const nodes = machines.filter(({ role }) => role !== 'etcd');
    const allAsk = nodes.every(({ reading }) => hasServingBootstrap(reading));
    const own = nodes.map(({ reading }) => ownKubelet(reading, basis));
    // The cluster's flags also reach the kubelets of etcd's machines, which belong to no cluster.
    const extraArgs = nodes.length < machines.length ? {} : sharedBy(own.map((each) => each.extraArgs));
    const config = sharedBy(own.map((each) => each.config));
    this.ofCluster = { extraArgs, config: { ...config, ...(!allAsk && { serverTLSBootstrap: false }) } };
    this.#own = new Map(
      nodes.map((machine, index) => [
        machine,
        {
          extraArgs: without(own[index]?.extraArgs ?? {}, Object.keys(extraArgs)),
          config: {
            ...without(own[index]?.config ?? {}, Object.keys(config)),
            ...(!allAsk && hasServingBootstrap(machine.reading) && { serverTLSBootstrap: true }),
          },
        },
      ]),
    );
  }

  of(machine: FoundMachine | undefined): OwnKubelet {
    return (machine && this.#own.get(machine)) ?? { extraArgs: {}, config: {} };
  }
}

function groupOf(name: string, members: readonly FoundMachine[], kubelets: Kubelets, remarks: Remarks): object {
  const all = members.map((machine) => kubelets.of(machine));
  const disputed = [
    ...disputedIn(all.map(({ extraArgs }) => extraArgs)).map((flag) => `--${flag}`),
    ...disputedIn(all.map(({ config }) => config)),
  ];
  if (disputed.length > 0) {
    const message = `The kubelets of ${members.map((each) => each.name).join(', ')} differ in ${disputed.join(', ')}.`;
    remarks.refuse({ kind: 'Group', name }, message, `Make them agree: the group ${name} has one set of settings.`);
  }
  const { labels, taints } = marksOf(members);
  return {
    hosts: members.map(({ entry, name: node, addresses }) => ({
      ...entry,
      name: node,
      ...(addresses.join() !== entry.address && { nodeAddresses: addresses }),
    })),
    labels,
    ...((taints.length > 0 || name === 'control-plane') && { taints }),
    kubelet: kubeletSettings(kubelets.of(members[0])),
  };
}

/** Whatever a spec may not say is something that cannot be carried over. */
function validated(document: object, subject: Subject, remarks: Remarks): Cluster | undefined {
  try {
    return parseSpec(JSON.stringify(document), 'the spec').cluster;
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    for (const { code, message, fix } of error.findings.filter(isError)) {
      const remedy = code === 'FLAG_MANAGED' ? "Give that flag kubeadm's own value on the machines." : fix;
      remarks.refuse(subject, `The cluster's spec would not be valid: ${message}`, remedy);
    }
    return undefined;
  }
}

function byGroup(
  workers: readonly FoundMachine[],
  nameOf: (machine: FoundMachine) => string,
): Map<string, FoundMachine[]> {
  return new Map(workers.map(nameOf).map((name) => [name, workers.filter((worker) => nameOf(worker) === name)]));
}

/** The spec of what runs. There is none if a finding is an error. */
export function describeCluster(found: Found, wishes: Wishes): { description?: Description; findings: Finding[] } {
  const remarks = new Remarks();
  const { name, source, provider } = wishes;
  const subject = clusterSubject(name);
  const having = (role: string): FoundMachine[] => found.machines.filter((machine) => machine.role === role);
  const [planes, etcd] = [having('control-plane'), having('etcd')];
  const [first] = planes;
  if (!first) throw new TypeError('A cluster is found through one of its control planes.');

  const versions = reviewVersions(found, source, subject, remarks);
  for (const machine of found.machines) reviewKubelet(machine, remarks);
  reviewSurroundings(found, subject, remarks);
  const version = plainVersion(found.version);
  const network = networkOfCluster(found, first.reading);
  const { allocatesPodRanges, ...ranges } = network;
  const basis = { name, dnsDomain: network.dnsDomain };
  const own = {
    'kube-apiserver': componentOn(planes, 'kube-apiserver', basis, remarks),
    'kube-controller-manager': componentOn(planes, 'kube-controller-manager', basis, remarks),
    'kube-scheduler': componentOn(planes, 'kube-scheduler', basis, remarks),
  };
  const kubelets = new Kubelets(found, { dnsAddress: nthAddress(network.services[0] ?? '', 10), version });
  const workers = wishes.groupOf
    ? byGroup(having('worker'), wishes.groupOf)
    : workerGroups(having('worker'), (each) => kubelets.of(each));
  const mode = found.kubeProxy ? found.kubeProxy.mode : 'none';

  const spec = {
    kubernetes: {
      version,
      certSANs: ownNames(found, network),
      apiServer: podSettings(own['kube-apiserver']),
      controllerManager: podSettings(own['kube-controller-manager']),
      scheduler: podSettings(own['kube-scheduler']),
      etcd: { extraArgs: componentOn(etcd.length > 0 ? etcd : planes, 'etcd', basis, remarks).extraArgs },
      kubelet: kubeletSettings(kubelets.ofCluster),
      kubeProxy: { mode: ['iptables', 'nftables', 'none'].find((known) => known === mode) },
      // The cluster's own are among the API server's flags.
      encryptSecrets: false,
      audit: { enabled: false },
    },
    provider,
    endpoint: endpointOf(found),
    controlPlane: groupOf('control-plane', planes, kubelets, remarks),
    ...(etcd.length > 0 && { etcd: groupOf('etcd', etcd, kubelets, remarks) }),
    workers: [...workers].map(([group, members]) => ({ name: group, ...groupOf(group, members, kubelets, remarks) })),
    network: { plugin: 'none', ...ranges },
    release: { source, imageRepository: versions?.imageRepository },
  };
  const cluster = validated({ metadata: { name }, spec }, subject, remarks);
  const { findings } = remarks;
  if (!cluster || findings.some(isError)) return { findings };
  const members = new Map([['control-plane', planes], ['etcd', etcd], ...workers]);
  const paths = carriedPaths(first, own);
  return {
    findings,
    description: { cluster, members, version, etcdTag: versions?.etcdTag, allocatesPodRanges, carriedPaths: paths },
  };
}
