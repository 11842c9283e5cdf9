import type { HostFacts } from '../host/facts.ts';
import { type Finding, machineSubject, type Severity } from '../model/finding.ts';
import type { Role } from '../model/results.ts';
import type { ClusterSpec, Group } from '../spec/schema.ts';
import { canonicalAddress, contains } from '../util/cidr.ts';

export interface Disk {
  readonly path: string;
  readonly device: string;
  readonly mount: string;
  readonly type: string;
  readonly options: readonly string[];
  readonly freeBytes: number;
  readonly bytes: number;
  readonly freeInodes: number;
  /** 0 where the file system makes them as needed. */
  readonly inodes: number;
}

export interface Route {
  readonly text: string;
  /** Absent for a default route. */
  readonly destination?: string;
  readonly gateway?: string;
}

/** What a host says of itself. A machine that is already prepared reports only the fields up to `ports`. */
export interface Survey {
  /** How far its clock is ahead of this computer's. The round trip leaves a range. */
  readonly clockOffsetMs: { readonly least: number; readonly most: number };
  readonly productUuid: string;
  /** The running kernel and network namespace: equal only when one machine answers twice. */
  readonly instance: string;
  readonly links: readonly { readonly name: string; readonly mtu: number; readonly mac: string }[];
  readonly ports: readonly { readonly protocol: string; readonly port: number; readonly owner?: string }[];
  readonly systemd: boolean;
  readonly programs: readonly string[];
  readonly cpus: number;
  readonly memoryBytes: number;
  readonly controllers: readonly string[];
  readonly disks: readonly Disk[];
  readonly swap: readonly string[];
  readonly forwarding: Readonly<Record<string, string>>;
  /** "loaded" or "available". */
  readonly modules: Readonly<Record<string, string>>;
  readonly inotify: { readonly instances: number; readonly watches: number; readonly used: number };
  readonly selinuxEnforcing: boolean;
  readonly firewall?: string;
  readonly routes: readonly Route[];
  readonly resolvers: readonly { readonly address: string; readonly state: 'answers' | 'silent' | 'unknown' }[];
  readonly endpointAddresses?: readonly string[];
  readonly fsync?: { readonly writes: number; readonly meanMs: number };
  readonly remains: readonly string[];
  readonly cniFiles: readonly string[];
  /** Settings of the containerd that the host came with, as it works them out itself. */
  readonly runtime: Readonly<Record<string, string>>;
  /** Set when systemd would hand the kubelet a proxy: the exemptions that come with it. */
  readonly inheritedNoProxy?: readonly string[];
}

export interface Candidate {
  readonly name: string;
  readonly role: Role;
  readonly group: Group;
  readonly addresses: readonly string[];
  readonly facts: HostFacts;
  /** Not prepared yet. Only such machines are judged; the others serve as their peers. */
  readonly fresh: boolean;
  /** This cluster has begun work on it, so the Kubernetes files on it are our own. */
  readonly claimed: boolean;
}

export interface Surveyed extends Candidate {
  readonly survey: Survey;
}

export interface Site {
  readonly spec: ClusterSpec;
  readonly version: string;
  /** The UDP port of the pod network's tunnel, if one will be used. */
  readonly tunnelPort: number | undefined;
  readonly machines: readonly Surveyed[];
}

export type Rule = (machine: Surveyed, site: Site) => Iterable<Finding>;

const finding =
  (severity: Severity) =>
  ({ name }: { name: string }, code: Uppercase<string>, message: string, fix: string, ...seen: string[]): Finding => ({
    code,
    severity,
    subject: machineSubject(name),
    message,
    fix,
    ...(seen.length > 0 && { evidence: seen.map((text) => ({ source: name, text })) }),
  });

export const error = finding('error');
export const warning = finding('warning');
export const info = finding('info');

/** For what the group's own `commands.before` may yet put right. */
export const errorUnlessScripted = (machine: Candidate): typeof error =>
  machine.group.commands.before.length > 0 ? warning : error;

export const unchecked = (machine: { name: string }, what: string, why: string): Finding =>
  warning(
    machine,
    'NOT_CHECKED',
    `${what} could not be checked on ${machine.name}: ${why}.`,
    'Check it yourself, or leave it to the proof that ends `apply`.',
  );

export const primaryAddress = ({ addresses }: Candidate): string => addresses[0] ?? '';

export const ownAddresses = ({ facts }: Candidate): string[] =>
  facts.addresses.map(({ cidr }) => canonicalAddress(cidr.replace(/\/.*/, '')));

/** The machine's own address and interface on the subnet that holds `address`. */
export const subnetWith = ({ facts }: Candidate, address: string): HostFacts['addresses'][number] | undefined =>
  facts.addresses.find(({ cidr }) => contains(cidr, address));

export function nodeLink(machine: Surveyed): Survey['links'][number] | undefined {
  const holder = machine.facts.addresses[ownAddresses(machine).indexOf(primaryAddress(machine))];
  return machine.survey.links.find(({ name }) => name === holder?.interface);
}

/** Whether preparation will open the machine's firewall. */
export const firewallWillOpen = ({ fresh, survey, facts, group }: Surveyed): boolean =>
  fresh && survey.firewall !== undefined && !facts.container && group.os.firewall !== 'keep';
