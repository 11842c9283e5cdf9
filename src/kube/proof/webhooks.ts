import { messageOf } from '../../model/error.ts';
import type { Check } from '../../model/results.ts';
import { type KubeClient, statusOf } from '../client.ts';
import { type Condition, conditionOf, isPodReady, type Named, type Pod, podProblem, type Service } from '../objects.ts';
import { classify } from './classify.ts';
import { onEachServer, type Server } from './control-plane.ts';
import { coversConfigMaps, createdResources, type Hook, type HookOwner } from './hooks.ts';
import { listHooks, type ServiceReference } from './hooks.ts';
import { Relay } from './relay.ts';
import { failed, isGood, passed, type Run, shared, unknown, type Verdict, verdictOf } from './run.ts';

export type HookFilter = (owner: HookOwner) => boolean;

interface ApiService extends Named {
  readonly spec: { readonly group: string; readonly version: string; readonly service?: ServiceReference | null };
  readonly status?: { readonly conditions?: readonly Condition[] };
}

const API_SERVICES = '/apis/apiregistration.k8s.io/v1/apiservices';

// Only objects from before Kubernetes 1.22 can still say that a dry run has side effects.
const takesDryRuns = ({ sideEffects = 'None' }: Hook): boolean => sideEffects.startsWith('None');

export function checkHooks(
  run: Run,
  servers: readonly Server[],
  filter: HookFilter = () => true,
  answerSeconds: number = Infinity,
): Promise<Check[]> {
  const relay = new Relay(run);
  const hurried = (hook: Hook): Hook => ({
    ...hook,
    timeoutSeconds: Math.min(hook.timeoutSeconds ?? 10, answerSeconds),
  });
  // Read again while a check fails: a CA injector may be about to fill in the bundle.
  const hooks = shared(
    async () => (await listHooks(run)).filter(({ owner }) => filter(owner)).map(hurried),
    1000,
    true,
  );
  const installed = shared(async () => {
    const current = await hooks();
    await relay.install(current.filter(takesDryRuns));
    return current;
  }, 0);

  const judge = async (hook: Hook, { machine, client }: Server): Promise<Verdict> => {
    if (!takesDryRuns(hook)) return unknown(`${hook.name} does not take dry runs`, 0);
    const { service, url } = hook.clientConfig;
    const hop = `API server on ${machine} -> ${service ? `Service ${service.namespace}/${service.name}` : url}`;
    const { kind, reason } = await relay.call(client, hook);
    const broken = kind === 'failed' || (kind === 'odd' && coversConfigMaps(hook));
    const problem = broken ? reason : kind === 'odd' || hook.conversions ? await secondOpinion(run, client, hook) : '';
    if (!problem) return passed(`${hop}: answered${kind === 'odd' ? ', though it does not review ConfigMaps' : ''}`);
    const ignored = hook.failurePolicy === 'Ignore' ? '; its failurePolicy is Ignore, so requests pass unchecked' : '';
    return failed(`${hop}: ${problem}${await describeBackends(run, service)}${ignored}`);
  };

  return run.family('webhook', hooks, async (first) => {
    const checks = [...new Set(first.map(({ check }) => check))].map((check) =>
      onEachServer(run, servers, check, async (server) => {
        // A mutating and a validating webhook often share a name, and then share a check.
        const namesakes = (await installed()).filter((hook) => hook.check === check);
        const verdicts = await Promise.all(namesakes.map((hook) => judge(hook, server)));
        return verdicts.find((verdict) => !isGood(verdict)) ?? verdicts[0] ?? unknown('it was removed', 0);
      }),
    );
    return (await Promise.all(checks)).flat();
  });
}

/** Tries a request that the webhook really handles, and returns how it failed, if it did. */
async function secondOpinion(run: Run, client: KubeClient, hook: Hook): Promise<string | undefined> {
  for (const path of hook.conversions ?? []) {
    const error = await run.call((signal) => client.get(path, signal)).then(() => '', messageOf);
    // While conversion fails, the API server cannot fill its cache and says only that.
    if (/conversion webhook|storage is \(re\)initializing/.test(error)) return error;
  }
  for (const { apiVersion, resource } of createdResources(hook).slice(0, 3)) {
    const create = async (signal: AbortSignal): Promise<void> => {
      const root = `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
      type Discovery = { resources: { name: string; kind: string; namespaced: boolean }[] };
      const found = (await client.get<Discovery>(root, signal)).resources.find(({ name }) => name === resource);
      if (!found) return;
      const spec = found.kind === 'Pod' ? { containers: [{ name: 'probe', image: 'probe' }] } : undefined;
      const object = { apiVersion, kind: found.kind, metadata: { name: `slipway-proof-${run.id}` }, spec };
      await client.create(
        `${root}${found.namespaced ? '/namespaces/default' : ''}/${resource}?dryRun=All`,
        object,
        signal,
      );
    };
    const outcome = classify(await run.call(create, 35_000).then(() => '', messageOf), hook.name);
    if (outcome) return outcome.kind === 'answered' ? undefined : outcome.reason;
  }
  return undefined;
}

/** The pods behind a Service, to follow the error of a failed call. */
async function describeBackends(run: Run, reference: ServiceReference | undefined): Promise<string> {
  if (!reference) return '';
  const root = `/api/v1/namespaces/${reference.namespace}`;
  try {
    const { spec } = await run.call((signal) =>
      run.target.endpoint.get<Service>(`${root}/services/${reference.name}`, signal),
    );
    const selector = Object.entries(spec.selector ?? {}).map(([key, value]) => `${key}=${value}`);
    if (selector.length === 0) return '';
    const pods = await run.list<Pod>(`${root}/pods?labelSelector=${encodeURIComponent(selector.join())}`);
    const ports = spec.ports?.map(({ port, targetPort }) => targetPort ?? port).join(', ');
    const describe = (pod: Pod): string =>
      isPodReady(pod)
        ? `pod ${pod.metadata.name} on ${pod.spec.nodeName} is Ready at ${pod.status?.podIP} (target port ${ports})`
        : `pod ${pod.metadata.name} is not Ready: ${podProblem(pod) ?? pod.status?.phase}`;
    return `; ${pods.slice(0, 3).map(describe).join('; ') || `no pod matches ${selector.join()}`}`;
  } catch {
    // The failed call has been explained already; this was only to add to it.
    return '';
  }
}

export function checkAggregatedApis(
  run: Run,
  servers: readonly Server[],
  filter: HookFilter = () => true,
): Promise<Check[]> {
  const judge = async ({ metadata, spec }: ApiService, { machine, client }: Server): Promise<Verdict> => {
    const hop = `API server on ${machine} -> Service ${spec.service?.namespace}/${spec.service?.name}`;
    try {
      await run.call((signal) => client.get(`/apis/${spec.group}/${spec.version}`, signal));
      return passed(`${hop}: answered`);
    } catch (error) {
      const current = await run.call((signal) => client.get<ApiService>(`${API_SERVICES}/${metadata.name}`, signal));
      const available = conditionOf(current, 'Available');
      const said = available?.status === 'False' ? `; ${available.reason}: ${available.message}` : '';
      // The same credentials have just read the APIService, so a 401 comes from the aggregated server.
      const verdict = statusOf(error) === 401 ? failed(`${hop}: ${messageOf(error)}`) : verdictOf(error, 'failed', hop);
      return { ...verdict, detail: verdict.detail + said + (await describeBackends(run, spec.service ?? undefined)) };
    }
  };
  return run.family(
    'aggregated-api',
    () => run.list<ApiService>(API_SERVICES),
    async (all) => {
      const checks = all
        .filter(({ metadata: { name }, spec }) => spec.service && filter({ kind: 'APIService', name }))
        .map((api) =>
          onEachServer(run, servers, `aggregated-api/${api.metadata.name}`, (server) => judge(api, server)),
        );
      return (await Promise.all(checks)).flat();
    },
  );
}
