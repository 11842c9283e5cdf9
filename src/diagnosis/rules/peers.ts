import type { Evidence } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { HostState } from '../snapshot.ts';
import type { Fault } from './fault.ts';
import type { Inspected, View } from './view.ts';
import { clip } from './words.ts';

const MOST_PEERS = 4;
const OF_CONTROL_PLANE =
  /^(kube-(apiserver|scheduler|controller-manager|vip)|etcd|keepalived|file|manifest|kubelet\.server)\b|kube-apiserver/;
/** These differ between healthy machines. */
const PERSONAL = /node-labels|register-?with-?taints|provider-?id|initial-cluster|bootstrap-kubelet|super-admin/i;

/** Each source of settings that was read. One that was not read is not compared. */
function settingsOf({ settings, files, units }: HostState): (ReadonlyMap<string, string> | undefined)[] {
  const others = Object.entries(units ?? {}).filter(([name]) => name !== 'kubelet' && name !== 'containerd');
  return [
    settings && new Map(Object.entries(settings)),
    files && new Map(Object.entries(files).map(([path, exists]) => [`file ${path}`, exists ? 'present' : 'absent'])),
    units && new Map(others.map(([name, { active }]) => [`unit ${name}`, active])),
  ];
}

/** A few machines that no cause is about, of the same role if there are any. */
function peersOf(view: View, machine: Inspected, sick: ReadonlySet<string>): Inspected[] {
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
    !!word &&
    word.length > 3 &&
    said
      .split(word.toLowerCase())
      .slice(0, -1)
      .some((before) => !/[a-z]$/.test(before));
  const relevance = ({ key, own, theirs }: Difference): number =>
    2 * Number(!!theirs?.split(',').some((item) => !own?.split(',').includes(item) && mentions(item))) +
    2 * Number(mentions(key.split(/[. ]/).at(-1))) +
    2 * Number(mentions(own)) +
    Number(mentions(key.split('.')[0]));
  const found = [...differences(inspected, peers)].sort((a, b) => relevance(b) - relevance(a));
  const [top] = found;
  // Beside a cause that is certain, a difference that it does not mention is only evidence.
  const telling = top && (fault.confidence !== 'high' || relevance(top) >= 2);
  return {
    ...(telling && { sentence: `Unlike on its healthy peers, ${describe(top)}.` }),
    evidence: found.slice(0, 4).map((difference) => ({
      source: `${node} and ${few(peers.map(({ name }) => name))}`,
      text: `${describe(difference)}; the peers have ${show(difference.theirs)}`,
    })),
  };
}

const show = (value: string | undefined): string => (value === undefined ? 'none' : clip(value, 120) || 'it empty');

/** Of a long list, only what differs. */
function describe({ key, own, theirs }: Difference): string {
  if (own === undefined) return `${key} is not set`;
  const [mine, others] = [own.split(','), theirs?.split(',') ?? []];
  const extra = mine.filter((item) => !others.includes(item));
  const lacking = others.filter((item) => !mine.includes(item));
  if (mine.length - extra.length < 2 || extra.length + lacking.length === 0)
    return `${key} is ${clip(own, 120) || 'empty'}`;
  return `${key} ${[extra.length > 0 && `has ${few(extra)}`, lacking.length > 0 && `lacks ${few(lacking)}`].filter(Boolean).join(' and ')}`;
}
