import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import { seal } from '../host/seal.ts';
import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import { lastLines } from '../util/process.ts';
import { PKI } from './config.ts';
import { ETCD_MANIFEST, STAGED_ETCD_MANIFEST } from './configure.ts';
import { STOP_FUNCTIONS } from './stop.ts';

// etcd is founded by a container that exists only for this. It is given the list of members, and ends once they agree.
// The static pod then takes over its data. So no manifest ever holds the flags that found a cluster, and none has to be
// rewritten, which would restart etcd under the API servers. A later member is started in the same way.

const CTR = 'ctr -n k8s.io';
const FOUNDER = 'slipway-etcd-founder';
const LOG = `/run/${FOUNDER}.log`;
const IS_RUNNING = `${CTR} tasks list | grep -q '^${FOUNDER} .*RUNNING'`;
// etcd syncs its log before it answers, so it can be killed; a graceful stop would wait for peers that are stopping too.
export const REMOVE_FOUNDER = `${CTR} tasks delete --force ${FOUNDER} >/dev/null 2>&1 || true
${CTR} containers delete ${FOUNDER} >/dev/null 2>&1 || true`;

export interface Founder {
  readonly name: string;
  readonly peerUrl: string;
}

export interface Founding {
  readonly clusterId: string;
  readonly image: string;
  readonly founders: readonly Founder[];
  /** Set when the cluster exists, and has been told of this member. Its data may be past the default quota. */
  readonly existing?: { readonly quota: string | undefined };
  /** For a restored member, whose data is edited before any API server runs. */
  readonly takesClients?: boolean;
}

function founderCommand(self: Founder, { clusterId, image, founders, existing, takesClients }: Founding): string {
  const clientUrl = self.peerUrl.replace(/:2380$/, ':2379');
  const flags = {
    name: self.name,
    'data-dir': '/var/lib/etcd',
    'initial-cluster': founders.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(','),
    'initial-cluster-token': clusterId,
    'initial-advertise-peer-urls': self.peerUrl,
    'listen-peer-urls': self.peerUrl,
    'peer-client-cert-auth': 'true',
    'peer-cert-file': `${PKI}/etcd/peer.crt`,
    'peer-key-file': `${PKI}/etcd/peer.key`,
    'peer-trusted-ca-file': `${PKI}/etcd/ca.crt`,
    // A socket inside the container: no API server may write before the founding is on record.
    'listen-client-urls': 'unix://founder:0',
    'advertise-client-urls': clientUrl,
    ...(takesClients && {
      'listen-client-urls': clientUrl,
      'client-cert-auth': 'true',
      'cert-file': `${PKI}/etcd/server.crt`,
      'key-file': `${PKI}/etcd/server.key`,
      'trusted-ca-file': `${PKI}/etcd/ca.crt`,
    }),
    ...(existing ? { 'initial-cluster-state': 'existing' } : { 'election-timeout': '500' }),
    ...(existing?.quota && { 'quota-backend-bytes': existing.quota }),
  };
  const mounts = ['/var/lib/etcd', `${PKI}/etcd`].map(
    (path) => `--mount=type=bind,src=${path},dst=${path},options=rbind:rw`,
  );
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  return `${CTR} run --detach --net-host --cgroup '' --log-uri file://${LOG} ${quoteAll([...mounts, image, FOUNDER, 'etcd', ...args])}`;
}

/**
 * Starts this member's founder unless it runs, and gives it a few seconds to reach a quorum.
 * Returns what it is still waiting for.
 */
export async function found(
  host: Host,
  self: Founder,
  founding: Founding,
  signal: AbortSignal,
): Promise<string | undefined> {
  const text = `
if ! ${IS_RUNNING}; then
  ${REMOVE_FOUNDER}
  mkdir -p /var/lib/etcd; : >${LOG}
  ${founderCommand(self, founding)}
fi
for attempt in $(seq 60); do
  if grep -q 'published local member' ${LOG}; then echo formed; exit 0; fi
  sleep 0.05
done
if ${IS_RUNNING}; then echo waiting; grep -F '"warn"' ${LOG} | tail -n 1; else echo exited; tail -n 5 ${LOG}; fi`;
  const output = await runScript(host, { purpose: 'start etcd', lock: 'etcd', text }, signal);
  const [state, ...log] = output.trimEnd().split('\n');
  if (state === 'formed') return undefined;
  if (state === 'waiting') return `etcd on ${host.name} has no quorum yet${reasonIn(log[0] ?? '')}`;
  throw new SlipwayError(`etcd exits on ${host.name} while the members form a cluster.`, {
    code: 'ETCD_FOUNDING_FAILED',
    subject: machineSubject(host.name),
    evidence: [{ source: `etcd on ${host.name}`, text: lastLines(log.join('\n'), 3) }],
    fix: 'Mend what its log names, then repeat the command.',
  });
}

function reasonIn(line: string): string {
  const error = /"error":"((?:[^"\\]|\\.)*)"/.exec(line)?.[1];
  return error ? `: ${error}` : '';
}

/** Hands the member's data over to its static pod. */
export async function releaseEtcd(host: Host, signal: AbortSignal): Promise<void> {
  const staged = quote(STAGED_ETCD_MANIFEST);
  const text = `${REMOVE_FOUNDER}\nif [ -f ${staged} ]; then mv ${staged} ${ETCD_MANIFEST}; ${seal('etcd', [ETCD_MANIFEST])}; fi`;
  await runScript(host, { purpose: "put etcd's manifest in place", lock: 'etcd', text }, signal);
}

/** Readies a machine that is no member to become one. What it holds of an earlier membership is put aside. */
export async function clearEtcd(host: Host, signal: AbortSignal): Promise<void> {
  const text = `${STOP_FUNCTIONS}
systemctl stop kubelet
${REMOVE_FOUNDER}
stop_pods 0 ${quote(`etcd-${host.name}`)}
[ ! -f ${ETCD_MANIFEST} ] || mv ${ETCD_MANIFEST} ${STAGED_ETCD_MANIFEST}
cd /var/lib/etcd 2>/dev/null || exit 0
if [ -d member/wal ]; then rm -rf member.former; mv member member.former; else rm -rf member; fi`;
  await runScript(host, { purpose: 'make room for a new etcd member', lock: 'etcd', text }, signal);
}
