import type { ProofTarget } from '../../kube/proof/index.ts';
import type { ApiObjects, Gap, Snapshot } from '../snapshot.ts';
import { collectApi } from './api.ts';
import { chooseMachines, MOST_MACHINES } from './choice.ts';
import { collectLogs, wantedLogs } from './logs.ts';
import { collectMachines } from './machines.ts';
import { askApiServer, type AskedServer, askEtcd, withWebhookCalls } from './servers.ts';
import type { Target } from './target.ts';

const isUp = ({ down = {} }: ProofTarget, machine: string): boolean => !Object.hasOwn(down, machine);

/** The first that is ready, so that a silent one holds nothing up; failing that, any that may serve. */
async function bestOf(asking: readonly Promise<AskedServer>[]): Promise<AskedServer | undefined> {
  const ready = asking.map(async (each) => ((await each).state.ready ? each : Promise.reject(new Error('not ready'))));
  return Promise.any(ready).catch(async () => (await Promise.all(asking)).find(({ usable }) => usable));
}

/** Reads the servers, the API and the machines side by side, and changes nothing. */
export async function read(target: Target, signal: AbortSignal): Promise<Snapshot> {
  const { origin, cluster, servers, machines, namespace } = target;
  const now = Date.now();
  const gaps: Gap[] = [];
  const endpoint = servers && askApiServer(servers.endpoint, signal);
  const direct = servers?.apiServers
    ?.filter(({ machine }) => isUp(servers, machine))
    .map(({ client, machine }) => askApiServer(client, signal, machine));
  const best = bestOf([...(endpoint ? [endpoint] : []), ...(direct ?? [])]);

  const objects = best.then(async (server): Promise<ApiObjects | undefined> => {
    if (!server) {
      const { error, failing } = (await endpoint)?.state ?? { error: 'the control plane has not been set up yet' };
      gaps.push({ what: 'api', reason: error ?? `it is not ready: ${failing?.join('; ')}`, kind: 'unreachable' });
      return undefined;
    }
    const found = await collectApi(server.client, namespace, signal);
    gaps.push(...found.gaps);
    return found.api;
  });
  const choosing = (async () =>
    chooseMachines(machines ?? [], machines && machines.length > MOST_MACHINES ? await objects : undefined))();
  const logs = Promise.all([best, objects, choosing]).then(([server, api, chosen]) => {
    const onMachine = new Set(chosen.map(({ known }) => known.name));
    return server && api && collectLogs(server.client, wantedLogs(api, onMachine, now), signal);
  });
  // An API server's metrics are megabytes, and only those of webhooks are read.
  const counted = async (asking: Promise<AskedServer>): Promise<AskedServer['state']> => {
    const [server, api] = await Promise.all([asking, objects]);
    const any = (api?.validatingWebhooks?.length ?? 0) + (api?.mutatingWebhooks?.length ?? 0) > 0;
    return any ? withWebhookCalls(server, signal) : server.state;
  };

  const [api, ofEndpoint, apiServers, etcd, ofLogs, ofMachines] = await Promise.all([
    objects,
    endpoint && (direct ? endpoint.then(({ state }) => state) : counted(endpoint)),
    direct && Promise.all(direct.map(counted)),
    servers?.etcd &&
      Promise.all(
        servers.etcd.map(async (member) => {
          const { machine, peerUrl } = member;
          return isUp(servers, machine)
            ? askEtcd(member, signal)
            : { machine, peerUrl, error: servers.down?.[machine] };
        }),
      ),
    logs,
    machines && choosing.then((chosen) => collectMachines(machines, chosen, signal)),
  ]);
  return {
    time: new Date(now).toISOString(),
    origin,
    cluster,
    api,
    logs: ofLogs?.logs,
    endpoint: ofEndpoint,
    apiServers,
    etcd,
    machines: ofMachines?.machines,
    gaps: [...gaps, ...(ofLogs?.gaps ?? []), ...(ofMachines?.gaps ?? [])],
  };
}
