import { notFound } from '../../guest/names.ts';
import { SlipwayError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';
import { quoted } from '../../util/text.ts';
import type { Cloud } from './cloud.ts';
import { fault, SUBJECT } from './names.ts';
import { type Kind, type Network, NETWORKS, type Resource, type Subnet, SUBNETS } from './resources.ts';

/** The spec asks for what the cloud does not have. Asking again cannot help, and the cloud itself is well. */
export class Mismatch extends SlipwayError {
  constructor(finding: Finding) {
    super(finding.message, finding);
  }
}

export const mismatch = (...finding: Parameters<typeof fault>): Mismatch => new Mismatch(fault(...finding));

/** For `.catch`: notes the finding, so that the other checks go on. */
export const into =
  (findings: Finding[]) =>
  (error: unknown): undefined => {
    if (!(error instanceof Mismatch)) throw error;
    findings.push(error.finding);
  };

/** Where the spec names something. */
export interface Naming {
  readonly name: string;
  readonly field: string;
  readonly subject?: Subject;
}

const codeFor = (noun: string, ending: string): Uppercase<string> =>
  `${noun} ${ending}`.replaceAll(' ', '_').toUpperCase() as Uppercase<string>;

/** The one that has this id or name. */
export function choose<T extends Pick<Resource, 'id' | 'name'>>(all: readonly T[], what: string, naming: Naming): T {
  const { name, field, subject = SUBJECT } = naming;
  const byId = all.find(({ id }) => id === name);
  const [first, ...others] = byId ? [byId] : all.filter((each) => each.name === name);
  if (!first) {
    const candidates = all.map((each) => each.name || each.id);
    throw new Mismatch(notFound({ code: codeFor(what, 'not found'), what, name, field, candidates, subject }));
  }
  if (others.length === 0) return first;
  const ids = [first, ...others].map(({ id }) => id).join(', ');
  const message = `${field} is ${quoted(name)}, and ${others.length + 1} ${what}s have that name.`;
  throw mismatch(codeFor(what, 'ambiguous'), message, `Give the id of one: ${ids}.`, subject);
}

/** Asks by name or id first, since the whole list may be long. */
export async function find<T extends Resource>({ api, signal }: Cloud, kind: Kind<T>, naming: Naming): Promise<T> {
  const { name } = naming;
  const byId = /^[-0-9a-f]{36}$/.test(name) && (await api.get(kind, name, signal));
  if (byId) return byId;
  const named = (await api.list(kind, { name }, signal)).filter((each) => each.name === name);
  return choose(named.length > 0 ? named : await api.list(kind, {}, signal), kind.noun, naming);
}

export interface Link {
  readonly network: Network;
  readonly subnet: Subnet;
}

export async function linkOf({ api, signal }: Cloud, subnet: Subnet): Promise<Link> {
  const network = await api.get(NETWORKS, subnet.network_id, signal);
  if (network) return { network, subnet };
  const message = `The network ${subnet.network_id} of the subnet ${subnet.cidr} cannot be seen.`;
  throw mismatch('NETWORK_NOT_FOUND', message, 'Have it shared with the project.');
}

/** A network and a subnet of it, of which at least one is named. */
export async function findLink(cloud: Cloud, names: { network?: Naming; subnet?: Naming }): Promise<Link | undefined> {
  if (!names.network) return names.subnet && linkOf(cloud, await find(cloud, SUBNETS, names.subnet));
  const network = await find(cloud, NETWORKS, names.network);
  const subnets = await cloud.api.list(SUBNETS, { network_id: network.id }, cloud.signal);
  if (names.subnet) return { network, subnet: choose(subnets, 'subnet', names.subnet) };
  const [subnet, ...others] = subnets.filter(({ ip_version }) => ip_version === 4);
  if (subnet && others.length === 0) return { network, subnet };
  const { name, field, subject } = names.network;
  const has = `The network ${quoted(name)}, which ${field} names, has ${subnet ? 'several IPv4 subnets' : 'no IPv4 subnet'}.`;
  const choices = subnets.map((each) => `${each.name || each.id} (${each.cidr})`).join(', ');
  throw subnet
    ? mismatch('SUBNET_AMBIGUOUS', has, `Name the subnet beside it: ${choices}.`, subject)
    : mismatch('SUBNET_NOT_FOUND', has, 'Add one, or name another network.', subject);
}
