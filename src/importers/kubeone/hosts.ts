import { CONTROL_PLANE_TAINT } from '../../kube/objects.ts';
import { isAddress } from '../../util/cidr.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { familyOf, type KubeletConfig, kubeletOf, labelsOf, taintsOf } from './nodes.ts';
import { controlPlaneOutput, type Project, workingPath } from './project.ts';

/** A host's fields by the manifest's names, wherever they stand. */
export interface Host {
  readonly origin: Field;
  get(name: string): Field;
}

/** Terraform has one list for each of these, with an item for each host. */
const PARALLEL: Readonly<Record<string, string>> = {
  publicAddress: 'public_address',
  privateAddress: 'private_address',
  hostname: 'hostnames',
  ipv6Addresses: 'ipv6_addresses',
  sshHostPublicKey: 'ssh_hosts_keys',
};
const RENAMED: Readonly<Record<string, string>> = { sshUsername: 'ssh_user', bastionHostPublicKey: 'bastion_host_key' };

const written = (list: Field): Host[] => list.items().map((origin) => ({ origin, get: (name) => origin.get(name) }));

function output(group: Field): Host[] {
  const outer = group.get('public_address').items();
  return (outer.length > 0 ? outer : group.get('private_address').items()).map((origin, index) => ({
    origin,
    get(name) {
      const list = PARALLEL[name];
      if (list) return group.get(list).items()[index] ?? group.get(list).get(name);
      return group.get(RENAMED[name] ?? name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
    },
  }));
}

/** Terraform's control planes replace the manifest's, and its static workers follow the manifest's. */
export function hostsOf(project: Project): { controlPlanes: Host[]; workers: Host[] } {
  const own = project.manifest.at('controlPlane.hosts');
  const made = output(controlPlaneOutput(project));
  if (made.length > 0) own.lose('minor', "Terraform's hosts take their place, as in KubeOne", 'Remove them.');
  const groups = project.terraform.at('kubeone_static_workers.value').entries();
  return {
    controlPlanes: made.length > 0 ? made : written(own),
    workers: [
      ...written(project.manifest.at('staticWorkers.hosts')),
      ...groups.sort(([a], [b]) => (a < b ? -1 : 1)).flatMap(([, group]) => output(group)),
    ],
  };
}

export const addressOf = (host: Host, side: 'public' | 'private' = 'public'): Field =>
  host.get(`${side}Address`).or(host.get(side === 'public' ? 'privateAddress' : 'publicAddress'));

/** KubeOne has the key's bytes in base64, which begin with the name of its type. */
function hostKeyOf(field: Field): Draft {
  const text = field.text()?.replace(/[\r\n]/g, '');
  if (text === undefined) return undefined;
  const bytes = Buffer.from(text, 'base64');
  const type = bytes.length > 4 ? bytes.toString('latin1', 4, 4 + (bytes.readUInt32BE(0) % 64)) : '';
  if (/^[A-Za-z0-9+/]+=*$/.test(text) && /^(ssh|ecdsa|sk)-[-\w@.]+$/.test(type)) return field.as(`${type} ${text}`);
  field.refuse('is not a public key in base64', 'Give only the part of the key\'s line that begins with "AAAA".');
  return undefined;
}

export interface Login {
  readonly [key: string]: Draft;
}

export function loginOf(project: Project, { get }: Pick<Host, 'get'>): Login {
  const keyOf = (field: Field): Draft => {
    const path = field.text();
    return path && field.as(workingPath(project, path));
  };
  const user = get('sshUsername').text() ?? 'root';
  const agent = get('sshAgentSocket');
  if ((agent.text() ?? 'env:SSH_AUTH_SOCK') !== 'env:SSH_AUTH_SOCK') {
    agent.lose(
      'minor',
      'the agent is found as ssh finds it',
      'Export SSH_AUTH_SOCK, or set IdentityAgent in ~/.ssh/config.',
    );
  }
  get('sshCertFile').lose(
    'minor',
    'Slipway does not log in with certificates',
    'Authorize the key itself on the hosts.',
  );
  const jump = {
    address: get('bastion').settle(),
    user: get('bastionUser').text() ?? user,
    port: get('bastionPort').integer() || 22,
    keyFile: keyOf(get('bastionPrivateKeyFile').or(get('sshPrivateKeyFile'))),
    hostKey: hostKeyOf(get('bastionHostPublicKey')),
  };
  const port = get('sshPort').integer() || 22;
  return { user, port, keyFile: keyOf(get('sshPrivateKeyFile')), jump: jump.address.filled ? [jump] : undefined };
}

/** Where every host is behind a bastion, so are the workers that Slipway makes beside them. */
export function sharedJumpOf(project: Project, hosts: readonly Host[]): Login | undefined {
  const [first] = hosts;
  return first && hosts.every((host) => host.get('bastion').filled)
    ? { jump: loginOf(project, first).jump }
    : undefined;
}

function entryOf(project: Project, host: Host): Draft {
  const [outer, inner] = [addressOf(host).settle(), addressOf(host, 'private').settle()];
  if (!outer.filled) host.origin.refuse('has no public or private address', 'Give it a publicAddress.');
  const isDual = project.manifest.at('clusterNetwork.ipFamily').peek()?.includes('IPv6') ?? false;
  const [v6] = host.get('ipv6Addresses').texts();
  if (isDual && !v6) host.origin.refuse('has no IPv6 address given', 'List it under ipv6Addresses.');
  const own = isAddress(inner.peek() ?? '');
  const differs = inner.peek() !== outer.peek();
  if (differs && !own) inner.lose('shape', 'a node needs an IP address, not a name', 'Write the address.');
  host.get('annotations').lose('minor', 'Slipway sets no annotations on nodes', 'Use `kubectl annotate node`.');
  return host.origin.as({
    address: outer,
    name: host.get('hostname').filled ? host.get('hostname').as(host.get('hostname').text()?.toLowerCase()) : undefined,
    nodeAddresses: unlessEmpty([own && (differs || isDual) ? inner : undefined, isDual ? v6 : undefined]),
    hostKey: hostKeyOf(host.get('sshHostPublicKey')),
    ...loginOf(project, host),
    labels: unlessEmpty(labelsOf(host.get('labels'))),
    taints: taintsOf(project, host.get('taints')),
  });
}

/** The system is a group's setting. Slipway finds it out by itself, so it is given only where all the hosts agree. */
function groupOf(project: Project, hosts: readonly Host[], config: KubeletConfig): Record<string, Draft> {
  const families = new Set(hosts.map((host) => familyOf(host.get('operatingSystem'))));
  for (const leader of hosts.filter((host) => host.get('isLeader').boolean()).slice(1)) {
    leader.get('isLeader').refuse('makes a second leader, but only one leader is allowed', 'Remove it.');
  }
  const entries = hosts.map((host) => entryOf(project, host));
  return {
    hosts: hosts[0]?.origin.as(entries),
    os: { family: families.size === 1 ? hosts[0]?.get('operatingSystem').as([...families][0]) : undefined },
    kubelet: { config: unlessEmpty(config) },
  };
}

export function controlPlaneOf(project: Project, hosts: readonly Host[]): Record<string, Draft> {
  const [config = {}, ...configs] = hosts.map((host) => kubeletOf(host.get('kubelet')));
  for (const [index, other] of configs.entries()) {
    if (JSON.stringify(other) === JSON.stringify(config)) continue;
    const message = "This host's own kubelet settings are not carried over: all control planes get those of the first.";
    const { location } = (hosts[index + 1] as Host).origin;
    project.input.ledger.lose('shape', { message, fix: 'Give them the same settings.', location });
  }
  const outputs = controlPlaneOutput(project);
  outputs.get('leader_ip').settle();
  return { ...groupOf(project, hosts, config), taints: outputs.get('untaint').boolean() ? [] : [CONTROL_PLANE_TAINT] };
}

/** One group, unless the hosts differ in their kubelet settings, which are a group's. */
export function staticGroupsOf(project: Project, hosts: readonly Host[], controlPlanes: readonly Host[]): Draft[] {
  const groups = new Map<string, { config: KubeletConfig; members: Host[] }>();
  for (const host of hosts) {
    const pick = [(each: Host) => each.get('hostname'), addressOf, (each: Host) => addressOf(each, 'private')];
    for (const of of pick.filter((field) => field(host).filled)) {
      if (!controlPlanes.some((other) => of(other).peek() === of(host).peek())) continue;
      of(host).refuse('is already used for a control-plane node', 'List each host once.');
    }
    const config = kubeletOf(host.get('kubelet'));
    const group = groups.get(JSON.stringify(config)) ?? { config, members: [] };
    groups.set(JSON.stringify(config), group);
    group.members.push(host);
  }
  return [...groups.values()].map(({ config, members }, index) => ({
    name: index === 0 ? 'static' : `static-${index + 1}`,
    ...groupOf(project, members, config),
  }));
}
