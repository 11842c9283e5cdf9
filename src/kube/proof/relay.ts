import { createHash } from 'node:crypto';
import { messageOf } from '../../model/error.ts';
import { type KubeClient, statusOf } from '../client.ts';
import { classify, type Outcome } from './classify.ts';
import type { Hook } from './hooks.ts';
import { CORE, MUTATING, NAMESPACE, temporary } from './leftovers.ts';
import type { Run } from './run.ts';

const CALL_LABEL = 'slipway.dev/proof-call';
const SENTINEL = 'sentinel.proof.slipway.dev';

const digest = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);

const settingsOf = ({ clientConfig, timeoutSeconds = 10, admissionReviewVersions = ['v1'] }: Hook): object => ({
  clientConfig,
  timeoutSeconds,
  admissionReviewVersions,
});

/**
 * Makes an API server call any webhook, whatever its rules and failure policy. A temporary configuration that sorts
 * first holds a copy of each, matched only by a labelled ConfigMap in a dry run. After the copies comes a sentinel
 * that always fails, which shows that the server has loaded the configuration and keeps other webhooks out of it.
 */
export class Relay {
  readonly #run: Run;
  readonly #name: string;
  readonly #loaded = new Map<KubeClient, string>();
  #version: string | undefined;
  #written = false;

  constructor(run: Run) {
    this.#run = run;
    this.#name = `0-slipway-proof-${run.id}`;
    run.onClose((signal) =>
      this.#written ? run.target.endpoint.delete(`${MUTATING}/${this.#name}`, signal) : undefined,
    );
  }

  /** Writes the copies, unless they are current. */
  async install(hooks: readonly Hook[]): Promise<void> {
    const copies = new Map(hooks.map((hook) => [this.#keyOf(hook), settingsOf(hook)]));
    const version = digest([...copies.keys()]);
    if (version === this.#version) return;
    const matching = (...values: string[]): object => ({
      failurePolicy: 'Fail',
      sideEffects: 'None',
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
      objectSelector: { matchExpressions: [{ key: CALL_LABEL, operator: 'In', values }] },
    });
    const sentinel = {
      name: SENTINEL,
      clientConfig: { service: { namespace: NAMESPACE, name: `slipway-absent-${this.#run.id}` } },
      timeoutSeconds: 1,
      admissionReviewVersions: ['v1'],
      ...matching(version, ...copies.keys()),
    };
    const configuration = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: temporary(this.#run, this.#name),
      webhooks: [...[...copies].map(([key, copy]) => ({ name: copyName(key), ...copy, ...matching(key) })), sentinel],
    };
    this.#written = true;
    await this.#run.write((signal) => this.#run.target.endpoint.apply(configuration, signal));
    this.#version = version;
  }

  /** Has that server call the webhook. Throws when it cannot be made to. */
  async call(client: KubeClient, hook: Hook): Promise<Outcome> {
    const version = this.#version ?? '';
    if (this.#loaded.get(client) !== version) {
      const refusal = await this.#dryRun(client, version, 5);
      if (refusal && !statusOf(refusal)) throw refusal;
      if (!messageOf(refusal).includes(`"${SENTINEL}"`)) {
        throw refusal ?? new Error(`${client.url} has not loaded the temporary webhook configuration`);
      }
      this.#loaded.set(client, version);
    }
    const key = this.#keyOf(hook);
    const refusal = await this.#dryRun(client, key, (hook.timeoutSeconds ?? 10) + 5);
    const outcome = classify(messageOf(refusal), copyName(key));
    if (outcome) return outcome;
    if (messageOf(refusal).includes(`"${SENTINEL}"`)) return { kind: 'answered', reason: 'allowed' };
    // The copy comes first, so these can only follow from a patch: one that removed the label, or does not fit.
    const patched = !refusal || [400, 422, 500].includes(statusOf(refusal) ?? 0);
    if (patched && version === this.#version) return { kind: 'answered', reason: 'patched' };
    throw refusal ?? new Error('the webhook was changed during the check');
  }

  #keyOf(hook: Hook): string {
    return digest([this.#run.id, settingsOf(hook)]);
  }

  /** The error of a dry-run create, if any. */
  #dryRun(client: KubeClient, label: string, seconds: number): Promise<unknown> {
    const configMap = { metadata: { name: `slipway-proof-${this.#run.id}`, labels: { [CALL_LABEL]: label } } };
    return this.#run
      .call((signal) => client.create(`${CORE}/configmaps?dryRun=All`, configMap, signal), seconds * 1000)
      .then(
        () => undefined,
        (error: unknown) => error,
      );
  }
}

const copyName = (key: string): string => `${key}.proof.slipway.dev`;
