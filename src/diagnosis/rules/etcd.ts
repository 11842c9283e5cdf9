import type { EtcdMember } from '../../kube/etcd.ts';
import { few } from '../../util/words.ts';
import type { EtcdState } from '../snapshot.ts';
import { componentLogs, isManifestMissing } from './components.ts';
import { about, type Fault, onMachine, type Part, quote, stack } from './fault.ts';
import { parseUrl } from './links.ts';
import { lastMatch, type Line, tellingLine } from './log-lines.ts';
import { recentLines } from './logs.ts';
import type { View } from './view.ts';
import { inBytes, saying } from './words.ts';

const DEFAULT_QUOTA = 2 ** 31;

const hex = (id: string): string => (/^\d+$/.test(id) ? BigInt(id).toString(16) : id);
const works = ({ healthy, status }: EtcdState): boolean => healthy ?? !!status?.leader;
const under = (node: string): Part[] => [`component/${node}/etcd`, `certificates/${node}`, ...stack(node, 'host')];
const logOf = (view: View, node: string, seconds: number): Line[] =>
  recentLines(view, componentLogs(view, node, 'etcd'), seconds);

/** Fewer than a majority run. A member that merely could not be asked may well be running. */
export function hasLostQuorum(view: View): boolean {
  const states = view.snapshot.etcd ?? [];
  if (states.length < 2 || states.some(works)) return false;
  return (
    states.some(({ status }) => status) ||
    !(view.snapshot.endpoint?.ready || view.snapshot.apiServers?.some(({ ready }) => ready))
  );
}

function quorum(view: View, states: readonly EtcdState[]): Fault {
  const down = states.filter(({ status }) => !status);
  const survivor = states.find(({ status }) => status);
  const total = survivor?.members?.filter(({ isLearner }) => !isLearner).length ?? states.length;
  const why = ({ machine, error }: EtcdState): string | undefined =>
    isManifestMissing(view, machine, 'etcd') ? 'etcd.yaml is not in /etc/kubernetes/manifests' : error;
  const running = states.length - down.length;
  const state =
    running > total / 2
      ? 'its members run but elect no leader'
      : `${running} of ${total} members ${running === 1 ? 'runs' : 'run'}`;
  return about(view.cluster, 'ETCD_QUORUM_LOST', {
    summary: `etcd has lost its quorum: ${state}${down.length > 0 ? `, and it is down on ${few(down.map(({ machine }) => machine))}` : ''}.`,
    confidence: survivor ? 'high' : 'medium',
    evidence: [
      ...down.map((member) => quote(`${member.machine}: etcd`, why(member))),
      survivor && quote(`${survivor.machine}: etcd`, 'it has no leader'),
      survivor && quote('log', lastMatch(logOf(view, survivor.machine, 60), /election|no leader|pre-candidate/i)),
    ],
    fix: 'Bring a member back. If none can be, run `slipway restore`. Do not reset a member that still runs.',
    breaks: ['quorum', 'etcd'],
    needs: [...(down.length > 0 ? down : states).flatMap(({ machine }) => under(machine)), 'filter/*'],
    effect: 'etcd has no quorum',
    suspect: view.changing && view.facts.phase === 'creating' && !view.api.nodes,
  });
}

function* alarms(view: View, states: readonly EtcdState[]): Iterable<Fault> {
  const raised = states.flatMap(({ alarms: list = [] }) => list);
  const holder = (alarm: string): EtcdState | undefined => {
    const found = raised.find((each) => each.alarm === alarm);
    return found && (states.find(({ status }) => status?.memberId === found.memberId) ?? states[0]);
  };
  const full = holder('NOSPACE');
  if (full) {
    const size = full.metrics?.dbSizeBytes ?? full.status?.dbSize ?? 0;
    const quota = inBytes(full.metrics?.quotaBytes ?? DEFAULT_QUOTA);
    yield about(view.cluster, 'ETCD_NO_SPACE', {
      summary: `etcd's database reached its quota of ${quota} on ${full.machine}, so it refuses all writes.`,
      evidence: [quote(`${full.machine}: etcd`, `alarm NOSPACE; the database has ${inBytes(size)}`)],
      fix: 'Compact, defragment each member, and run `etcdctl alarm disarm`. Raise --quota-backend-bytes if the data is real.',
      breaks: ['etcd'],
      permanent: true,
    });
  }
  const corrupt = holder('CORRUPT');
  if (corrupt) {
    yield onMachine(corrupt.machine, 'ETCD_CORRUPT', {
      summary: `etcd's data on ${corrupt.machine} differs from that of its peers, so etcd refuses requests.`,
      evidence: [quote(`${corrupt.machine}: etcd`, 'alarm CORRUPT')],
      fix: 'Remove that member, empty its data folder and add it again, then run `etcdctl alarm disarm`.',
      breaks: ['etcd'],
      permanent: true,
    });
  }
}

function* strangers(view: View, states: readonly EtcdState[], members: readonly EtcdMember[]): Iterable<Fault> {
  const machines = [...view.machines.values()];
  for (const { id, name, peerUrls } of members) {
    if (states.some(({ status }) => status?.memberId === id)) continue;
    const machine =
      view.machines.get(states.find(({ peerUrl = '' }) => peerUrls.includes(peerUrl))?.machine ?? name) ??
      machines.find(({ address }) => address && address === parseUrl(peerUrls[0])?.host);
    const gone = machine ? machine.state === 'missing' && !view.nodes.has(machine.name) : !view.nodes.has(name);
    if (!gone) continue;
    const known = name || hex(id);
    yield about({ kind: 'EtcdMember', name: known }, 'ETCD_STALE_MEMBER', {
      summary: name
        ? `${name} is still a member of etcd, but its machine and its Node are gone.`
        : `The etcd member ${known} (${peerUrls.join(', ')}) was added but never started, and no machine has that address.`,
      evidence: [quote('etcd members', `${hex(id)} ${name} ${peerUrls.join(', ')} does not answer`)],
      fix: `Once that machine is known to be gone, run \`etcdctl member remove ${hex(id)}\`.`,
      breaks: ['etcd-members', `member/${machine?.name ?? name}`],
    });
  }
}

function slowDisk(view: View, { machine, metrics }: EtcdState): Fault | undefined {
  const seconds = metrics?.walFsyncP99Seconds ?? 0;
  if (seconds < 0.05 || (metrics?.walFsyncCount ?? Infinity) < 100) return undefined;
  const line = lastMatch(logOf(view, machine, 120), /slow fdatasync/);
  const peers = metrics?.peerRoundTripP99Seconds;
  return onMachine(machine, 'ETCD_DISK_SLOW', {
    summary: (where) =>
      `etcd's disk is too slow on ${where}: syncing its log takes up to ${Math.round(seconds * 1000)} ms, and should take under 10 ms.`,
    group: '',
    confidence: line ? 'high' : 'medium',
    evidence: [
      quote(
        `${machine}: etcd metrics`,
        `99th percentile of WAL fsync ${seconds} s${peers ? `, of peer round trips ${peers} s` : ''}`,
      ),
      quote('log', line),
    ],
    fix: "Put etcd's data on a fast disk of its own.",
    breaks: [`disk/${machine}`],
    // The figure covers the member's whole life, so alone it does not show that the disk is slow now.
    suspect: !line && seconds < 1,
  });
}

export function* etcd(view: View): Iterable<Fault> {
  const states = view.snapshot.etcd ?? [];
  const lost = hasLostQuorum(view);
  if (lost) yield quorum(view, states);
  yield* alarms(view, states);
  yield* strangers(
    view,
    states,
    (states.find((state) => works(state) && state.members) ?? states.find(({ members }) => members))?.members ?? [],
  );
  for (const state of states) {
    const { machine, status, error } = state;
    const slow = slowDisk(view, state);
    if (slow) yield slow;
    if (works(state)) continue;
    const line = tellingLine(logOf(view, machine, 60));
    yield onMachine(machine, 'ETCD_MEMBER_UNHEALTHY', {
      summary: (where) =>
        `etcd on ${where} ${!status ? 'does not answer' : status.leader ? 'serves no reads' : 'has no leader'}${saying(line)}`,
      group: String(!status),
      confidence: 'medium',
      evidence: [quote('log', line), quote(`${machine}: etcd`, error)],
      fix: "Read that member's log, and check that its peers reach it on port 2380.",
      breaks: [`etcd/${machine}`, ...(states.length === 1 ? (['etcd'] as const) : [])],
      needs: [
        ...(lost ? (['quorum'] as const) : []),
        ...under(machine),
        'etcd',
        `disk/${machine}`,
        `filter/${machine}`,
      ],
      effect: lost ? undefined : 'etcd is down',
      suspect: view.changing,
      compare: true,
    });
  }
}
