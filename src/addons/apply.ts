import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { statusOf, withQuery } from '../kube/client.ts';
import { Http } from '../kube/http.ts';
import type { KubeObject } from '../kube/objects.ts';
import { objectStatus } from '../kube/status.ts';
import { codeOf, isTransient, messageOf, refuseOnErrors } from '../model/error.ts';
import { describeSubject, type Finding } from '../model/finding.ts';
import { mapLimit } from '../util/concurrency.ts';
import { few } from '../util/words.ts';
import { findLive, lookAt, type Reachable, REQUESTS_AT_ONCE } from './cluster.ts';
import { isDefinition, referenceTo, subjectOf } from './objects.ts';
import { POLL_MS, Watcher } from './readiness.ts';
import { hasPods, stagesOf } from './stages.ts';
import type { Reference } from './stored.ts';
import { podSpecPath } from './workloads.ts';

export const FIELD_MANAGER = 'slipway';
export const MANAGED = 'slipway.dev/managed';
/** How long an operator, or an add-on beside this one, gets to add a kind or a namespace once all else is ready. */
const ARRIVAL_MS = 15_000;
export const WEBHOOK_DOWN = /failed calling webhook|conversion webhook for .* failed/;
/** The API server answers a field that its schema lacks with status 500. */
const MALFORMED = /failed to create typed patch object|strict decoding error|error decoding/;

interface Refusal {
  readonly object: KubeObject;
  readonly reason: string;
  /** `absent`: its kind or namespace does not exist. */
  readonly cause: 'passing' | 'absent' | 'invalid';
}

function causeOf(error: unknown): Refusal['cause'] {
  const [message, status] = [messageOf(error), statusOf(error)];
  if (MALFORMED.test(message)) return 'invalid';
  if (codeOf(error) === 'KIND_UNKNOWN' || status === 404) return 'absent';
  const early = /because it is being terminated|serviceaccount "default" not found/.test(message);
  return isTransient(error) || early || status === 409 || WEBHOOK_DOWN.test(message) ? 'passing' : 'invalid';
}

/** Applies objects on the server's side, in stages. It returns once all are accepted, which is not yet ready. */
export async function applyObjects(
  cluster: Reachable,
  objects: readonly KubeObject[],
  namespace: string,
  task: Task,
): Promise<void> {
  const http = new Http(cluster.connection);
  try {
    await new Applier(cluster, http, namespace, task).run(objects);
  } finally {
    http.close();
  }
}

class Applier {
  readonly #api: Reachable['target']['endpoint'];
  readonly #http: Http;
  readonly #namespace: string;
  readonly #task: Task;
  readonly #watcher: Watcher;
  /** Tried again with each later stage, which may bring the very pod that they wait for. */
  #deferred: Refusal[] = [];

  constructor(cluster: Reachable, http: Http, namespace: string, task: Task) {
    this.#api = cluster.target.endpoint;
    this.#http = http;
    this.#namespace = namespace;
    this.#task = task;
    this.#watcher = new Watcher(this.#api);
  }

  async run(objects: readonly KubeObject[]): Promise<void> {
    const { signal } = this.#task;
    const { foundations, support, workloads, hooks, hooked, podsBeforeHooks } = stagesOf(objects);
    await this.#ensureNamespace(foundations);
    await this.#apply(foundations);
    let unestablished = this.#accepted(foundations.filter(isDefinition));
    await waitUntil(this.#task, async () => {
      const seen = await this.#watcher.look(unestablished, signal);
      unestablished = seen.lagging;
      return seen.missing || undefined;
    });
    await this.#apply(support);
    await this.#apply(workloads);
    const running = workloads.filter(podSpecPath);
    if (podsBeforeHooks) await this.#until(running, () => this.#lackOfPods(running));
    await this.#apply(hooks);
    await this.#apply(hooked);
    await this.#until(running, async () => undefined, true);
  }

  /** Retries what was deferred until `lack` returns nothing and, with `drain`, nothing is left. */
  #until(
    running: readonly KubeObject[],
    lack: () => Promise<string | undefined>,
    drain: boolean = false,
  ): Promise<void> {
    let settledAt: number | undefined;
    const missing = async (): Promise<string | undefined> => {
      await this.#apply([]);
      const reasons = this.#deferred.map(({ object, reason }) => `${this.#describe(object)}: ${reason}`);
      const lacking = drain ? few(reasons, 1) : await lack();
      if (!lacking) return undefined;
      const seen = await this.#watcher.look(this.#accepted(running), this.#task.signal);
      settledAt = seen.missing ? undefined : (settledAt ?? Date.now());
      const stuck = drain && this.#deferred.every(({ cause }) => cause === 'absent');
      if (stuck && settledAt !== undefined && Date.now() - settledAt > ARRIVAL_MS) this.#refuse(this.#deferred);
      return [lacking, seen.missing].filter(Boolean).join('; ');
    };
    return waitUntil(this.#task, missing, POLL_MS);
  }

  async #lackOfPods(running: readonly KubeObject[]): Promise<string | undefined> {
    const sightings = await lookAt(this.#api, this.#accepted(running), this.#task.signal);
    const empty = sightings.filter(({ live }) => live && !hasPods(live));
    const names = empty.map(({ reference }) => describeSubject(subjectOf(reference)));
    return names.length > 0 ? `its webhooks are held back until ${few(names)} has a pod` : undefined;
  }

  /** Created rather than applied, which would strip the labels of another add-on's copy. It is never pruned. */
  async #ensureNamespace(foundations: readonly KubeObject[]): Promise<void> {
    const [name, { signal }] = [this.#namespace, this.#task];
    if (foundations.some(({ kind, metadata }) => kind === 'Namespace' && metadata.name === name)) return;
    try {
      if (await this.#api.find(`/api/v1/namespaces/${name}`, signal)) return;
      await this.#api.create('/api/v1/namespaces', { metadata: { name } }, signal);
    } catch (error) {
      // Someone who may work in one namespace often may not read it.
      if (statusOf(error) !== 403 && statusOf(error) !== 409) throw error;
    }
  }

  async #apply(objects: readonly KubeObject[]): Promise<void> {
    if (objects.length > 0) this.#task.progress(`applying ${few([...new Set(objects.map(({ kind }) => kind))])}`);
    const all = [...this.#deferred.map(({ object }) => object), ...objects];
    const outcomes = await mapLimit(all, REQUESTS_AT_ONCE, (object) =>
      this.#send(object).then(
        () => [],
        (error: unknown): Refusal[] => {
          this.#task.signal.throwIfAborted();
          return [{ object, reason: messageOf(error), cause: causeOf(error) }];
        },
      ),
    );
    this.#deferred = outcomes.flat();
    this.#refuse(this.#deferred.filter(({ cause }) => cause === 'invalid'));
  }

  async #send(object: KubeObject): Promise<void> {
    const { signal } = this.#task;
    const path = await this.#api.pathOf(object, signal, this.#namespace);
    // The API notes no manager for an object that has only a name, and pruning goes by that note.
    const annotations = { ...object.metadata.annotations, [MANAGED]: 'true' };
    const query = { fieldManager: FIELD_MANAGER, force: 'true', fieldValidation: 'Strict' };
    const request = {
      method: 'PATCH',
      path: withQuery(path, query),
      body: { ...object, metadata: { ...object.metadata, annotations } },
      contentType: 'application/apply-patch+yaml',
    };
    const send = (): Promise<string> => this.#http.text(request, signal);
    if (object.apiVersion !== 'batch/v1' || object.kind !== 'Job') return void (await send());
    // A Job can be neither edited nor rerun, so one that changed or failed is made anew.
    const live = await findLive(this.#api, referenceTo(object, this.#namespace), signal);
    if (!live || objectStatus(live).state !== 'failed') {
      try {
        return void (await send());
      } catch (error) {
        if (!/field is immutable/.test(messageOf(error))) throw error;
      }
    }
    await this.#api.delete(path, signal);
    await send();
  }

  #accepted(objects: readonly KubeObject[]): Reference[] {
    const waiting = new Set(this.#deferred.map(({ object }) => object));
    return objects.filter((object) => !waiting.has(object)).map((object) => referenceTo(object, this.#namespace));
  }

  #describe(object: KubeObject): string {
    return describeSubject(subjectOf(referenceTo(object, this.#namespace)));
  }

  #refuse(refusals: readonly Refusal[]): void {
    const findings = refusals.map(({ object, reason, cause }): Finding => {
      // The API server quotes the values that it refuses.
      const said = object.kind === 'Secret' ? reason.replace(/(got|Invalid value:|patch:) .*/s, '$1 (hidden)') : reason;
      return {
        code: 'ADDON_REFUSED',
        severity: 'error',
        subject: subjectOf(referenceTo(object, this.#namespace)),
        message: `The cluster refuses ${this.#describe(object)}: ${said.length > 900 ? `${said.slice(0, 300)} ... ${said.slice(-500)}` : said}`,
        fix:
          cause === 'absent'
            ? 'Correct the object, or add its CustomResourceDefinition or Namespace.'
            : /immutable/.test(reason)
              ? 'Undo that edit, or delete the object so that it can be made anew.'
              : 'Correct what the message names, then repeat the command.',
      };
    });
    refuseOnErrors(findings);
  }
}
