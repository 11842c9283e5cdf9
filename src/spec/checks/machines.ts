import { canonicalAddress, isAddress } from '../../util/cidr.ts';
import { type Fault, repeats } from '../fault.ts';
import { providerName, RESERVED_GROUP_NAMES, sshOf } from '../groups.ts';
import { type ClusterSpec, endpointType } from '../schema.ts';
import { ENDPOINT, type PlacedGroup, placedGroups, placedHosts, PROVIDER } from './places.ts';
import { checkProviderFields } from './providers.ts';
import { checkRollout } from './rollout.ts';

export function* checkMachines(spec: ClusterSpec, clusterName: string): Generator<Fault> {
  const groups = placedGroups(spec);
  for (const group of groups) {
    yield* checkSize(group, spec);
    yield* checkContents(group);
    yield* checkRollout(group);
  }
  yield* checkWorkerNames(
    groups.filter(({ role }) => role === 'worker'),
    clusterName,
  );
  yield* checkHosts(spec);
  const name = providerName(spec);
  const faults = [
    ...checkProviderFields(spec, groups),
    ...(name === 'ssh' ? checkSsh(spec, groups) : []),
    ...(name === 'local' ? checkLocal(spec, groups) : checkEndpoint(spec)),
  ];
  for (const fault of faults) yield { ...fault, reads: [PROVIDER, ...(fault.reads ?? [])] };
}

function* checkSize(
  { role, size, group, path: at, sizePaths: reads }: PlacedGroup,
  spec: ClusterSpec,
): Generator<Fault> {
  const path = [...at, group.hosts ? 'hosts' : 'count'];
  if (group.count !== undefined && group.count !== size) {
    const says = `is ${group.count}, but hosts lists ${size}`;
    yield {
      code: 'COUNT_MISMATCH',
      path: [...at, 'count'],
      reads,
      says,
      fix: 'Remove count: the hosts decide the size.',
    };
  }
  if (role === 'worker') return;
  if (size === 0) {
    const fix = role === 'etcd' ? 'Use 1, 3 or 5, or remove spec.etcd.' : 'Use at least one control plane.';
    yield { code: 'GROUP_EMPTY', path, reads, says: 'gives no machines', fix };
  } else if (size % 2 === 0 && (role === 'etcd' || !spec.etcd)) {
    yield {
      code: 'ETCD_EVEN',
      path,
      reads: [...reads, ...(role === 'etcd' ? [] : [['spec', 'etcd']])],
      says: `gives etcd an even number of members (${size}), which survives no more failures than ${size - 1}`,
      fix: `Use ${size - 1} or ${size + 1}${role === 'etcd' ? '' : ', or give etcd its own machines with spec.etcd'}.`,
    };
  }
}

function* checkContents({ role, group, path }: PlacedGroup): Generator<Fault> {
  const code = 'SPEC_DUPLICATE';
  for (const [i] of repeats([...group.files.entries()], ([, file]) => file.path)) {
    yield { code, path: [...path, 'files', i], says: 'has the path of an earlier file', fix: 'Keep one of them.' };
  }
  for (const [i] of repeats([...group.machine.mounts.entries()], ([, mount]) => mount.path)) {
    yield {
      code,
      path: [...path, 'machine', 'mounts', i],
      says: 'has the path of an earlier mount',
      fix: 'Keep one of them.',
    };
  }
  for (const [i] of repeats([...(group.taints ?? []).entries()], ([, taint]) => `${taint.key}:${taint.effect}`)) {
    yield {
      code,
      path: [...path, 'taints', i],
      says: 'has the key and effect of an earlier taint',
      fix: 'Keep one of them.',
    };
  }
  if (role === 'etcd' && (group.taints?.length || Object.keys(group.labels).length > 0)) {
    const says = 'has labels or taints, but etcd machines are not Kubernetes nodes';
    yield { code: 'SPEC_NO_EFFECT', warning: true, path, says, fix: 'Remove them.' };
  }
}

function* checkWorkerNames(workers: PlacedGroup[], clusterName: string): Generator<Fault> {
  for (const { name, size, path } of workers) {
    const longest = `${clusterName}-${name}-${size}`;
    if (RESERVED_GROUP_NAMES.includes(name)) {
      const fix = `Choose a name other than ${RESERVED_GROUP_NAMES.join(', ')}.`;
      yield { code: 'NAME_RESERVED', path: [...path, 'name'], says: `is "${name}", which is reserved`, fix };
    } else if (longest.length > 63) {
      const says = `makes the machine name ${longest} longer than 63 characters`;
      const fix = `Shorten the name of the group or the cluster by ${longest.length - 63}.`;
      yield { code: 'NAME_TOO_LONG', path: [...path, 'name'], says, fix };
    }
  }
  for (const { name, path } of repeats(workers, (worker) => worker.name)) {
    yield {
      code: 'SPEC_DUPLICATE',
      path: [...path, 'name'],
      says: `repeats "${name}"`,
      fix: 'Give each group its own name.',
    };
  }
}

const canonical = (host: string): string => (isAddress(host) ? canonicalAddress(host) : host.toLowerCase());

function* checkHosts(spec: ClusterSpec): Generator<Fault> {
  const code = 'SPEC_DUPLICATE';
  const hosts = placedHosts(spec);
  const ssh = sshOf(spec);
  // Forwarded ports put several hosts behind one address.
  const dialled = repeats(hosts, ({ host }) => `${canonical(host.address)} ${host.port ?? ssh?.port ?? 22}`);
  for (const { host, path } of dialled) {
    const fix = 'List each host once: a host belongs to one group.';
    yield { code, path, reads: [[...path, 'port']], says: `repeats the host ${host.address}`, fix };
  }
  const named = hosts.filter(({ host }) => host.name !== undefined);
  for (const { host, path } of repeats(named, (entry) => entry.host.name ?? '')) {
    yield { code, path: [...path, 'name'], says: `repeats "${host.name}"`, fix: 'Give each host its own name.' };
  }

  const given = hosts.flatMap(({ host, path }) =>
    (host.nodeAddresses ?? []).map((address, i) => ({
      address: canonical(address),
      path: [...path, 'nodeAddresses', i],
    })),
  );
  const implied = new Set(
    hosts.filter(({ host }) => !host.nodeAddresses?.length).map(({ host }) => canonical(host.address)),
  );
  const twice = new Set(repeats(given, ({ address }) => address));
  for (const { address, path } of given.filter((entry) => twice.has(entry) || implied.has(entry.address))) {
    yield { code, path, says: `is ${address}, which another host has too`, fix: 'Give each host its own address.' };
  }

  const { endpoint } = spec;
  const taken = [...hosts.map(({ host }) => canonical(host.address)), ...given.map(({ address }) => address)];
  if (endpoint && endpointType(endpoint) === 'floating' && taken.includes(canonical(endpoint.host))) {
    yield {
      code: 'ENDPOINT_INVALID',
      path: [...ENDPOINT, 'host'],
      reads: [[...ENDPOINT, 'type']],
      says: `is the floating address ${endpoint.host}, which is also a host's own`,
      fix: "Choose an unused address on the control planes' subnet, or set type: external if that host serves the API.",
    };
  }
}

function* checkSsh({ endpoint }: ClusterSpec, groups: PlacedGroup[]): Generator<Fault> {
  for (const { role, size, group, path, sizePaths } of groups) {
    if (!group.hosts && size > 0) {
      const fix = 'List the machines, as in hosts: [192.0.2.11].';
      yield {
        code: 'HOSTS_MISSING',
        path,
        reads: sizePaths,
        says: 'needs hosts, since provider ssh makes no machines',
        fix,
      };
    }
    if (role === 'control-plane' && size > 1 && !endpoint) {
      yield {
        code: 'ENDPOINT_MISSING',
        path,
        reads: [ENDPOINT],
        says: `has ${size} machines, which need one address in front of them`,
        fix: "Set spec.endpoint.host to an unused address on their subnet, or to your load balancer's name.",
      };
    }
  }
}

function* checkEndpoint({ endpoint }: ClusterSpec): Generator<Fault> {
  if (endpoint && endpointType(endpoint) === 'floating' && endpoint.port !== 6443) {
    const fix = 'Leave the port out, or set `type: external` if a load balancer listens there.';
    const says = 'must be 6443, since a floating address leads straight to an API server';
    yield { code: 'ENDPOINT_INVALID', path: [...ENDPOINT, 'port'], says, fix };
  }
  if (endpoint?.type === 'floating' && !isAddress(endpoint.host)) {
    const fix = 'Write the address here, and add the name to spec.kubernetes.certSANs.';
    yield { code: 'ENDPOINT_INVALID', path: [...ENDPOINT, 'host'], says: 'must be an IP address to be floating', fix };
  }
  if (endpoint?.interface && endpointType(endpoint) !== 'floating') {
    const says = 'has no effect on an endpoint that is not floating';
    yield { code: 'SPEC_NO_EFFECT', warning: true, path: [...ENDPOINT, 'interface'], says, fix: 'Remove it.' };
  }
}

function* checkLocal(spec: ClusterSpec, groups: PlacedGroup[]): Generator<Fault> {
  const code = 'PROVIDER_MISMATCH';
  if (spec.endpoint) {
    const fix =
      'Remove it, or choose provider: {ssh: {}}. To pick the port on this computer, set spec.provider.local.apiPort.';
    yield { code, path: ENDPOINT, says: 'cannot be set for provider local, which makes its own', fix };
  }
  const { apiPort } = spec.provider.local ?? {};
  const published = new Map(apiPort ? [[`${apiPort}/tcp`, ['127.0.0.1']]] : []);
  for (const { size, group, path, sizePaths } of groups) {
    if (group.hosts) {
      const fix = 'Use count instead, or choose provider: {ssh: {}} for existing hosts.';
      yield {
        code,
        path: [...path, 'hosts'],
        says: 'cannot be set for provider local, which makes its own machines',
        fix,
      };
    }
    if (group.machine.ports.length > 0 && size > 1) {
      const says = `would publish the same ports from ${size} machines`;
      const fix = 'Move the ports to a group with count: 1.';
      yield { code: 'PORT_CLASH', path: [...path, 'machine', 'ports'], reads: sizePaths, says, fix };
    }
    for (const [i, { hostPort, hostAddress, protocol }] of group.machine.ports.entries()) {
      const [port, address] = [`${hostPort}/${protocol}`, canonicalAddress(hostAddress)];
      const others = published.get(port) ?? [];
      if (others.some((other) => listenersClash(other, address))) {
        const at = [...path, 'machine', 'ports', i];
        const says = `publishes ${port}, which ${hostPort === apiPort ? 'the API' : 'an earlier entry'} uses too`;
        yield { code: 'PORT_CLASH', path: [...at, 'hostPort'], reads: [at], says, fix: 'Choose another hostPort.' };
      } else published.set(port, [...others, address]);
    }
  }
}

function listenersClash(a: string, b: string): boolean {
  const any = a.includes(':') ? '::' : '0.0.0.0';
  return a.includes(':') === b.includes(':') && (a === b || a === any || b === any);
}
