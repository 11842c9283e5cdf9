import type { Evidence } from '../../model/finding.ts';
import type { HostState } from '../snapshot.ts';
import type { Fault } from './fault.ts';
import type { Inspected, View } from './view.ts';
import { clip, few } from './words.ts';

const MOST_PEERS = 4;
const OF_CONTROL_PLANE =
  /^(kube-(apiserver|scheduler|controller-manager|vip)|etcd|keepalived|file|manifest)\b|kube-apiserver/;
/** These differ between healthy machines. */
const PERSONAL = /node-labels|register-?with-?taints|provider-?id|initial-cluster|bootstrap-kubelet|super-admin/i;

const flatten = (prefix: string, table: Readonly<Record<string, unknown>> = {}): [string, string][] =>
  Object.entries(table).map(([key, value]) => [
    `${prefix} ${key}`,
    value === true ? 'present' : value === false ? 'absent' : String(value),
  ]);

/** Each source of settings that was read. One that was not read is not compared. */
function settingsOf(host: HostState): (ReadonlyMap<string, string> | undefined)[] {
  const { settings, programs, modules, files, cniPlugins, units, kubelet, runtime, resolver } = host;
  const single = (key: string, value: string | undefined): [string, string][] | undefined =>
    value === undefined ? undefined : [[key, value]];
  return [
    settings && Object.entries(settings),
    programs && flatten('program', programs),
    modules && flatten('module', modules),
    files && flatten('file', files),
    cniPlugins?.map((name): [string, string] => [`CNI plugin ${name}`, 'present']),
    units && Object.entries(units).map(([name, { active }]): [string, string] => [`unit ${name}`, active]),
    units && ['kubelet', 'containerd'].flatMap((unit) => flatten(`${unit}.service`, units[unit]?.limits)),
    single('kubelet version', kubelet?.version),
    single('containerd version', runtime?.version),
    single('name servers', resolver?.nameservers.join(' ')),
  ].map((entries) => entries && new Map(entries));
}

/** A few machines that no cause is about, of the same role if there are any. */
export function peersOf(view: View, machine: Inspected, sick: ReadonlySet<string>): Inspected[] {
  const pick = (accept: (peer: Inspected) => boolean): Inspected[] => {
    const found: Inspected[] = [];
    for (const peer of view.inspected) {
      if (found.length === MOST_PEERS) break;
      if (peer.name !== machine.name && !sick.has(peer.name) && !view.isBeingSetUp(peer) && accept(peer))
        found.push(peer);
    }
    return found;
  };
  const alike = pick(({ role }) => role === machine.role);
  return alike.length > 0 ? alike : pick(({ role }) => role !== 'etcd' && machine.role !== 'etcd');
}

interface Difference {
  readonly key: string;
  readonly own: string | undefined;
  readonly theirs: string | undefined;
}

function* differences(machine: Inspected, peers: readonly Inspected[]): Iterable<Difference> {
  const others = peers.map(({ host }) => settingsOf(host));
  const sameRole = peers[0]?.role === machine.role;
  for (const [index, mine] of settingsOf(machine.host).entries()) {
    const [first, ...rest] = others.map((sources) => sources[index]).filter((table) => table !== undefined);
    if (!mine || !first) continue;
    // A process that is down shows no flags at all, which says nothing about any one of them.
    const family = (key: string): string => /^[\w-]+\.\w+\./.exec(key)?.[0] ?? '';
    const families = new Set([...mine.keys()].map(family));
    for (const key of new Set([...mine.keys(), ...first.keys()])) {
      const [own, theirs] = [mine.get(key), first.get(key)];
      if (own === theirs || PERSONAL.test(key) || (!sameRole && OF_CONTROL_PLANE.test(key))) continue;
      if (families.has(family(key)) && rest.every((table) => table.get(key) === theirs)) yield { key, own, theirs };
    }
  }
}

/** The settings on which healthy peers agree and this node does not. Those that the fault mentions come first. */
export function compareWithPeers(
  view: View,
  fault: Fault,
  node: string,
  sick: ReadonlySet<string>,
): { sentence?: string; evidence: Evidence[] } {
  const machine = view.machines.get(node);
  if (!machine?.host) return { evidence: [] };
  const inspected = { ...machine, host: machine.host };
  const peers = peersOf(view, inspected, sick);
  const said = fault.evidence.map((item) => `${item?.source} ${item?.text}`.toLowerCase()).join(' ');
  const mentions = (word: string | undefined): boolean =>
    !!word && word.length > 3 && said.includes(word.toLowerCase());
  const relevance = ({ key, own }: Difference): number =>
    2 * Number(mentions(key.split(/[. ]/).at(-1))) + 2 * Number(mentions(own)) + Number(mentions(key.split('.')[0]));
  const found = [...differences(inspected, peers)]
    .filter(({ key }) => !/^unit (kubelet|containerd)$/.test(key))
    .sort((a, b) => relevance(b) - relevance(a));
  const show = (value: string | undefined): string => (value === undefined ? 'not set' : clip(value, 120) || 'empty');
  const names = few(peers.map(({ name }) => name));
  const [top] = found;
  return {
    ...(top && {
      sentence: `Unlike its healthy peers, ${node} has ${top.key} ${top.own === undefined ? '' : '= '}${show(top.own)}.`,
    }),
    evidence: found.slice(0, 4).map(({ key, own, theirs }) => ({
      source: 'peers',
      text: `${key} is ${show(own)} on ${node}, and ${show(theirs)} on ${names}`,
    })),
  };
}
