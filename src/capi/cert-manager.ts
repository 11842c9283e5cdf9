import { applyObjects } from '../addons/apply.ts';
import { at, listAt, referenceTo } from '../addons/objects.ts';
import { awaitReady, POLL_MS } from '../addons/readiness.ts';
import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { statusOf } from '../kube/client.ts';
import type { KubeObject, Named } from '../kube/objects.ts';
import { messageOf, refuseOnErrors } from '../model/error.ts';
import { findLabelled, SERVING_TYPES } from './belongings.ts';
import { type Components, isOfCertManager } from './components.ts';
import type { CertManagerConfig } from './config.ts';
import { DEFINITIONS } from './kinds.ts';
import type { Management } from './management.ts';
import { readObjects, withMetadata } from './manifest.ts';
import { CLUSTERCTL } from './providers.ts';
import type { Repositories, Repository } from './repository.ts';
import { INJECT_CA, withImages } from './rewrite.ts';

const NAME = 'cert-manager';
const DEFAULT_VERSION = 'v1.21.1';
const DEFAULT_URL = 'https://github.com/cert-manager/cert-manager/releases/latest/cert-manager.yaml';
const LABELS = { [CLUSTERCTL]: '', [`${CLUSTERCTL}/core`]: NAME };
const VERSION = `cert-manager.${CLUSTERCTL}/version`;
const ISSUERS = `${DEFINITIONS}/issuers.cert-manager.io`;

export const needsCertManager = (config: CertManagerConfig, providers: readonly Components[]): boolean =>
  Boolean(config.url ?? config.version) ||
  providers.some(({ objects }) =>
    objects.some((each) => isOfCertManager(each) || each.metadata.annotations?.[INJECT_CA]),
  );

function releaseOf(repositories: Repositories): { repository: Repository; version: string } {
  const { url = DEFAULT_URL, version } = repositories.config.certManager;
  const repository = repositories.open(NAME, url);
  return { repository, version: version ?? repository.pinned ?? DEFAULT_VERSION };
}

export async function certManagerObjects(repositories: Repositories): Promise<KubeObject[]> {
  const { repository, version } = releaseOf(repositories);
  const fix = 'Check the url and version under `cert-manager` in clusterctl.yaml.';
  const { objects, findings } = readObjects(
    await repositories.get(repository, version, repository.componentsFile, fix),
  );
  refuseOnErrors(findings, { badInput: true });
  return withImages(objects, NAME, repositories.config.images).map((object) =>
    withMetadata(withMetadata(object, 'labels', LABELS), 'annotations', { [VERSION]: version }),
  );
}

/** What to apply: nothing if the cluster has a cert-manager, unless that is this very one, left half applied. */
export async function missingCertManager(
  { api }: Management,
  repositories: Repositories,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  if (repositories.config.certManager.external) return [];
  const definition = await api.find<Named>(ISSUERS, signal);
  if (definition) {
    if (definition.metadata.annotations?.[VERSION] !== releaseOf(repositories).version) return [];
    // Its two webhook configurations are the last to be applied.
    const types = SERVING_TYPES.filter((type) => type.endsWith('WebhookConfiguration'));
    if ((await findLabelled(api, { types, labels: LABELS, namespace: NAME }, signal)).length >= 2) return [];
  }
  return certManagerObjects(repositories);
}

/** Applies `objects`, if any, and returns once cert-manager's webhooks answer, whoever installed it. */
export async function ensureCertManager(
  management: Management,
  objects: readonly KubeObject[],
  task: Task,
): Promise<void> {
  const { api } = management;
  const { signal } = task;
  if (objects.length > 0) {
    await applyObjects(
      management,
      objects,
      objects.find(({ kind }) => kind === 'Namespace')?.metadata.name ?? NAME,
      task,
    );
    await awaitReady(
      management,
      objects.map((object) => referenceTo(object, NAME)),
      task,
    );
    return;
  }
  const silence = async (): Promise<string | undefined> => {
    const definition = await api.find<Named>(ISSUERS, signal);
    if (!listAt(definition, 'spec', 'versions').some((version) => at(version, 'name') === 'v1'))
      return 'the cluster does not serve cert-manager.io/v1';
    const issuer = {
      apiVersion: 'cert-manager.io/v1',
      kind: 'Issuer',
      metadata: { generateName: 'slipway-' },
      spec: { selfSigned: {} },
    };
    try {
      await api.create('/apis/cert-manager.io/v1/namespaces/default/issuers?dryRun=All', issuer, signal);
      return undefined;
    } catch (error) {
      // A policy that refuses the Issuer is asked only after cert-manager has answered.
      if ([400, 403, 422].includes(statusOf(error) ?? 0)) return undefined;
      return `API server -> cert-manager's webhook: ${messageOf(error)}`;
    }
  };
  await awaitReady(
    management,
    await findLabelled(api, { types: SERVING_TYPES, labels: LABELS, namespace: NAME }, signal),
    task,
  );
  await waitUntil(task, silence, POLL_MS);
}
