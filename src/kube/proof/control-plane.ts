import { isIPv6 } from 'node:net';
import { codeOf, messageOf } from '../../model/error.ts';
import type { Check } from '../../model/results.ts';
import { type KubeClient, statusOf } from '../client.ts';
import type { EtcdMember } from '../etcd.ts';
import type { EndpointSlice, Node } from '../objects.ts';
import { failed, passed, type Run, skipped, type Verdict, verdictOf } from './run.ts';
import type { ApiServer, EtcdServer } from './target.ts';

export interface Server extends ApiServer {
  /** Why it cannot be asked from this computer. */
  readonly outOfReach?: string;
}

export const hostAndPort = (host: string, port: number): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

/** The API servers to ask one by one. When none is within reach, the endpoint stands in for them. */
export async function findServers(run: Run): Promise<readonly Server[]> {
  const { apiServers, endpoint } = run.target;
  if (apiServers) return apiServers;
  const standIn = { machine: 'endpoint', client: endpoint };
  const path = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
  const [slices, nodes] = await Promise.all([
    run.list<EndpointSlice>(`${path}?labelSelector=kubernetes.io/service-name%3Dkubernetes`),
    run.list<Node>('/api/v1/nodes').catch(() => []),
  ]);
  const tries = slices.flatMap(({ endpoints, ports }) =>
    (endpoints ?? []).map(async ({ addresses: [address = ''] }) => {
      const node = nodes.find(({ status }) => status?.addresses?.some((own) => own.address === address));
      const client = endpoint.at(`https://${hostAndPort(address, ports?.[0]?.port ?? 443)}`, 'kubernetes.default.svc');
      run.onClose(() => client.close());
      const error = await run
        .call((signal) => client.text('/version', signal), 3000)
        .then(
          () => undefined,
          (cause: unknown) => (statusOf(cause) && statusOf(cause) !== 401 ? undefined : cause),
        );
      return { machine: node?.metadata.name ?? address, client, error };
    }),
  );
  const servers = await Promise.all(tries);
  const someAnswer = servers.some(({ error }) => !error);
  const judged = servers.map(({ error, ...server }): Server => {
    // Where its peers answer, a refusal is the server's fault and not a missing route.
    const refused = someAnswer && error instanceof Error && codeOf(error.cause) === 'ECONNREFUSED';
    return !error || refused ? server : { ...server, outOfReach: `no direct route from here: ${messageOf(error)}` };
  });
  return someAnswer ? judged : [...judged, standIn];
}

/** One check on each API server, named `prefix/MACHINE`. */
export const onEachServer = (
  run: Run,
  servers: readonly Server[],
  prefix: string,
  attempt: (server: Server) => Promise<Verdict>,
): Promise<Check[]> =>
  Promise.all(
    servers.map((server) =>
      run.check(
        `${prefix}/${server.machine}`,
        async () => (server.outOfReach ? skipped(server.outOfReach) : attempt(server)),
        server.machine,
      ),
    ),
  );

async function ready(run: Run, client: KubeClient, path: string): Promise<Verdict> {
  try {
    await run.call((signal) => client.text(path, signal), 5000);
    return passed(`${client.url}${path} is ok`);
  } catch (error) {
    const parts = messageOf(error).match(/\[-\][^\n\\]+/g);
    if (parts) return failed(`${client.url} is not ready: ${parts.map((part) => part.slice(3)).join('; ')}`);
    return verdictOf(error, 'failed', messageOf(error).includes(client.url) ? undefined : client.url);
  }
}

export const checkEndpoint = (run: Run): Promise<Check> =>
  run.check('api-endpoint', () => ready(run, run.target.endpoint, '/readyz'));

export const checkApiServers = (run: Run, servers: readonly Server[]): Promise<Check[]> =>
  onEachServer(run, servers, 'api-server', ({ client }) => ready(run, client, '/readyz'));

export async function checkEtcdThroughApi(run: Run, servers: readonly Server[]): Promise<Check[]> {
  const detail = 'etcd can only be asked through the API servers of this cluster';
  return [
    ...(await onEachServer(run, servers, 'etcd', ({ client }) => ready(run, client, '/readyz/etcd'))),
    { name: 'etcd-members', status: 'skipped', detail },
    { name: 'etcd-alarms', status: 'skipped', detail },
  ];
}

export function judgeMembers(
  expected: readonly Pick<EtcdServer, 'machine' | 'peerUrl'>[],
  members: readonly EtcdMember[],
): Verdict {
  const problems = expected.flatMap(({ machine, peerUrl }) => {
    const member = members.find(({ peerUrls }) => peerUrls.includes(peerUrl));
    if (!member) return [`${machine} (${peerUrl}) is not a member`];
    if (!member.name) return [`${machine} was added but has never started`];
    return member.isLearner ? [`${machine} is only a learner`] : [];
  });
  for (const { name, id, peerUrls } of members) {
    if (expected.some(({ peerUrl }) => peerUrls.includes(peerUrl))) continue;
    problems.push(`${name || id} (${peerUrls.join(', ')}) is a member but is not expected`);
  }
  if (problems.length > 0) return failed(problems.join('; '));
  return passed(`voting members: ${members.map(({ name }) => name).join(', ')}`);
}

export function checkEtcd(run: Run, etcd: readonly EtcdServer[]): Promise<Check[]> {
  const live = etcd.filter(({ machine }) => run.downReason(machine) === undefined);
  const askAny = <T>(ask: (server: EtcdServer, signal: AbortSignal) => Promise<T>): Promise<T> =>
    Promise.any(live.map((server) => run.call((signal) => ask(server, signal), 5000))).catch(
      ({ errors }: AggregateError) => {
        throw new Error(`no etcd member answers: ${errors.map(messageOf).join('; ') || 'all their machines are down'}`);
      },
    );

  const member = async ({ client }: EtcdServer): Promise<Verdict> => {
    try {
      const { leader, version, clusterId } = await run.call((signal) => client.status(signal), 5000);
      if (!leader) return failed(`${client.url} has no leader: it is cut off from its peers, or quorum is lost`);
      await run.call((signal) => client.read(signal), 5000);
      return passed(`etcd ${version} of cluster ${BigInt(clusterId).toString(16)} serves a linearizable read`);
    } catch (error) {
      return verdictOf(error, 'failed', messageOf(error).includes(client.url) ? undefined : client.url);
    }
  };
  const members = async (): Promise<Verdict> => {
    // The read keeps a member that is cut off from answering with an old list.
    const list = await askAny(({ client }, signal) => client.read(signal).then(() => client.members(signal)));
    return judgeMembers(etcd, list);
  };
  const alarms = async (): Promise<Verdict> => {
    const [raised, list] = await askAny(({ client }, signal) =>
      Promise.all([client.alarms(signal), client.members(signal)]),
    );
    const nameOf = (id: string): string => list.find((one) => one.id === id)?.name || `member ${id}`;
    if (raised.length === 0) return passed('no alarm is raised');
    return failed(raised.map(({ alarm, memberId }) => `${alarm} alarm on ${nameOf(memberId)}`).join('; '), 0);
  };
  return Promise.all([
    ...etcd.map((server) => run.check(`etcd/${server.machine}`, () => member(server), server.machine)),
    run.check('etcd-members', members),
    run.check('etcd-alarms', alarms),
  ]);
}
