import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Named, Pod } from '../kube/objects.ts';
import { checkWebhooks, PROOF_LABEL } from '../kube/proof/index.ts';
import { objectStatus, type Status } from '../kube/status.ts';
import { isTransient, messageOf } from '../model/error.ts';
import { describeSubject } from '../model/finding.ts';
import type { Check } from '../model/results.ts';
import { few } from '../util/words.ts';
import { lookAt, type Reachable, type Sighting } from './cluster.ts';
import { at, listAt, subjectOf } from './objects.ts';
import { describePod, failure, hopeless, lastWords, troubledPods } from './pods.ts';
import type { Reference } from './stored.ts';

export const POLL_MS = 500;
/** One round of calls. Between rounds the objects are looked at again, so that a crash behind a webhook shows. */
const HOOK_ROUND_MS = 3000;

export function statusOf({ reference, live }: Sighting): Status {
  if (live) return objectStatus(live);
  return reference.fleeting ? { state: 'current' } : { state: 'waiting', reason: 'it does not exist' };
}

interface Lag {
  readonly reference: Reference;
  readonly failed: boolean;
  readonly reason: string;
  readonly pods: readonly Pod[];
}

async function lagsOf(api: KubeClient, sightings: readonly Sighting[], signal: AbortSignal): Promise<Lag[]> {
  const lags: Lag[] = [];
  for (const sighting of sightings) {
    const { reference, live } = sighting;
    const status = statusOf(sighting);
    if (status.state === 'current') continue;
    const pods = live ? await troubledPods(api, live, signal) : [];
    const behind = pods[0] && reference.kind !== 'Pod' ? ` (${describePod(pods[0])})` : '';
    lags.push({ reference, pods, failed: status.state === 'failed', reason: status.reason + behind });
  }
  return lags;
}

const describeLags = (lags: readonly Lag[]): string =>
  few(
    lags.map(({ reference, reason }) => `${describeSubject(subjectOf(reference))}: ${reason}`),
    3,
    '; ',
  );

/** Follows objects through one wait. */
export class Watcher {
  readonly #api: KubeClient;
  readonly #restarts = new Map<string, number>();
  readonly #ignored: ReadonlySet<string | undefined>;

  /** `ignored` holds the uids of objects that an earlier attempt left, and that are about to be replaced. */
  constructor(api: KubeClient, ignored: ReadonlySet<string | undefined> = new Set()) {
    this.#api = api;
    this.#ignored = ignored;
  }

  /** Those that are not current, and what they lack. Throws when one of them cannot heal. */
  async look(
    references: readonly Reference[],
    signal: AbortSignal,
  ): Promise<{ lagging: Reference[]; missing: string }> {
    const sightings = await lookAt(this.#api, references, signal);
    const lags = await lagsOf(
      this.#api,
      sightings.filter(({ live }) => !live || !this.#ignored.has(live.metadata.uid)),
      signal,
    );
    for (const { reference, failed, reason, pods } of lags) {
      const verdicts = pods.map((pod) => ({ pod, why: hopeless(pod, this.#restarts) }));
      const { pod, why } = verdicts.find((verdict) => verdict.why) ?? {
        pod: pods[0],
        why: failed ? reason : undefined,
      };
      if (why) throw failure(subjectOf(reference), why, pod && (await lastWords(this.#api, pod, signal)));
    }
    return { lagging: lags.map(({ reference }) => reference), missing: describeLags(lags) };
  }
}

/** The add-on's own, and those that its operator has registered for one of its Services. */
async function hookOwners(
  api: KubeClient,
  references: readonly Reference[],
  signal: AbortSignal,
): Promise<Set<string>> {
  const owners = references.filter(({ kind }) =>
    /WebhookConfiguration$|^APIService$|^CustomResourceDefinition$/.test(kind),
  );
  const found = new Set(owners.map(({ kind, name }) => `${kind}/${name}`));
  const services = references.filter(({ kind }) => kind === 'Service');
  const isOurs = (webhook: unknown): boolean => {
    const service = at(webhook, 'clientConfig', 'service');
    return services.some(
      ({ name, namespace }) => at(service, 'name') === name && at(service, 'namespace') === namespace,
    );
  };
  for (const kind of services.length > 0 ? ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'] : []) {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind.toLowerCase()}s?labelSelector=!${PROOF_LABEL}`;
    for (const each of await api.list<Named>(path, signal)) {
      if (listAt(each, 'webhooks').some(isOurs)) found.add(`${kind}/${each.metadata.name}`);
    }
  }
  return found;
}

/** Returns once every object is current and every webhook among them answers every API server. */
export async function awaitReady(
  { target }: Reachable,
  references: readonly Reference[],
  task: Task,
): Promise<Check[]> {
  const { signal } = task;
  const watcher = new Watcher(target.endpoint);
  const changeable = references.filter(({ kind }) => kind !== 'CustomResourceDefinition');
  let lagging = references;
  let checks: Check[] = [];
  const missing = async (): Promise<string | undefined> => {
    const seen = await watcher.look(lagging, signal);
    lagging = seen.lagging.length > 0 ? seen.lagging : changeable;
    if (seen.lagging.length > 0) return seen.missing;
    const owners = await hookOwners(target.endpoint, references, signal);
    if (owners.size === 0) return undefined;
    const filter = ({ kind, name }: { kind: string; name: string }): boolean => owners.has(`${kind}/${name}`);
    checks = await checkWebhooks(target, { patienceMs: HOOK_ROUND_MS, filter }, { signal, progress: () => undefined });
    const silent = checks.filter(({ status }) => status === 'failed' || status === 'unknown');
    return (
      few(
        silent.map(({ name, detail }) => `${name}: ${detail}`),
        1,
      ) || undefined
    );
  };
  await waitUntil(task, missing, POLL_MS);
  return checks;
}

/** The proof's check of one add-on's objects. */
export async function checkObjects(
  api: KubeClient,
  name: string,
  references: readonly Reference[],
  patienceMs: number,
  task: Task,
): Promise<Check> {
  const deadline = Date.now() + patienceMs;
  const verdict = (status: Check['status'], detail: string): Check => ({ name: `addon/${name}`, status, detail });
  let check = verdict('unknown', 'it was not looked at');
  let pending = references;
  const missing = async (): Promise<string | undefined> => {
    try {
      const lags = await lagsOf(api, await lookAt(api, pending, task.signal), task.signal);
      pending = lags.map(({ reference }) => reference);
      check =
        lags.length > 0
          ? verdict('failed', describeLags(lags))
          : verdict('passed', `objects current: ${references.length}`);
      if (lags.length === 0 || lags.some(({ failed }) => failed)) return undefined;
    } catch (error) {
      task.signal.throwIfAborted();
      check = verdict('unknown', messageOf(error));
      if (!isTransient(error)) return undefined;
    }
    return Date.now() < deadline ? `${check.name}: ${check.detail}` : undefined;
  };
  await waitUntil(task, missing, POLL_MS);
  return check;
}
