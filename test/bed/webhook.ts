import { execFileSync } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { KubeObject } from '../../src/kube/objects.ts';
import { archiveOf, assembleImage, layerOf } from '../../src/release/oci/image.ts';
import { selfSigned } from '../fixtures/webhook/certificate.ts';

export const WEBHOOK_IMAGE = 'slipway.test/webhook:1';
const PORT = 8443;

export type WebhookRole = 'validating' | 'mutating' | 'conversion' | 'aggregated';

export interface WebhookOptions {
  /** Names the namespace, the Deployment and the Service. `mock` unless given. */
  readonly name?: string;
  /** Only `validating` unless given. */
  readonly roles?: readonly WebhookRole[];
  /** Pins the pod, whatever the node's taints. */
  readonly node?: string;
  readonly failurePolicy?: 'Fail' | 'Ignore';
  readonly timeoutSeconds?: number;
  /** Core resources whose creation it reviews. ConfigMaps unless given. */
  readonly resources?: readonly string[];
  /** Where it reviews them. Its own namespace unless given. */
  readonly namespaces?: readonly string[];
  readonly listenDelayMs?: number;
  readonly replyDelayMs?: number;
  /** Answers every request with this HTTP status. */
  readonly status?: number;
  /** Listens beside the Service's target port. */
  readonly wrongPort?: boolean;
  /** Puts an unrelated CA in every `caBundle`. */
  readonly wrongCa?: boolean;
}

/** The names of the objects, as they appear in the proof's checks. */
export const webhookNames = (name: string = 'mock'): { webhook: string; crd: string; apiService: string } => ({
  webhook: `${name}.slipway.test`,
  crd: `widgets.${name}.slipway.test`,
  apiService: `v1.api.${name}.slipway.test`,
});

// One certificate for each name, so that applying other options changes only what they name.
const certificates = new Map<string, { cert: string; key: string }>();

/** A real HTTPS server in a pod and the objects that point at it, in the order to apply them. */
export function webhookManifests(options: WebhookOptions = {}): KubeObject[] {
  const { name = 'mock', roles = ['validating'], node, listenDelayMs, replyDelayMs, status } = options;
  const names = webhookNames(name);
  const own = certificates.get(name) ?? selfSigned(`${name}.${name}.svc`);
  certificates.set(name, own);
  const caBundle = btoa((options.wrongCa ? selfSigned('unrelated.test') : own).cert);
  const group = `api.${names.webhook}`;
  const settings = { ...own, group, port: options.wrongPort ? PORT + 1 : PORT, listenDelayMs, replyDelayMs, status };
  const metadata = { name, namespace: name };
  const labels = { app: name };

  const admission = (kind: string): KubeObject => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind,
    metadata: { name },
    webhooks: [
      {
        name: names.webhook,
        clientConfig: { service: { ...metadata, path: '/admit' }, caBundle },
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        failurePolicy: options.failurePolicy ?? 'Fail',
        timeoutSeconds: options.timeoutSeconds ?? 5,
        rules: [
          {
            apiGroups: [''],
            apiVersions: ['v1'],
            operations: ['CREATE'],
            resources: options.resources ?? ['configmaps'],
          },
        ],
        namespaceSelector: {
          matchExpressions: [
            { key: 'kubernetes.io/metadata.name', operator: 'In', values: options.namespaces ?? [name] },
          ],
        },
      },
    ],
  });
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const byRole: Record<WebhookRole, KubeObject> = {
    validating: admission('ValidatingWebhookConfiguration'),
    mutating: admission('MutatingWebhookConfiguration'),
    conversion: {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: names.crd },
      spec: {
        group: names.webhook,
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: ['v1', 'v2'].map((version) => ({ name: version, served: true, storage: version === 'v1', schema })),
        conversion: {
          strategy: 'Webhook',
          webhook: {
            conversionReviewVersions: ['v1'],
            clientConfig: { service: { ...metadata, path: '/convert' }, caBundle },
          },
        },
      },
    },
    aggregated: {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: names.apiService },
      spec: { group, version: 'v1', service: metadata, caBundle, groupPriorityMinimum: 100, versionPriority: 100 },
    },
  };
  // No readiness probe: the pod is Ready whether or not it listens, as in the failures that this imitates.
  const container = {
    name: 'server',
    image: WEBHOOK_IMAGE,
    imagePullPolicy: 'Never',
    env: [{ name: 'SETTINGS', value: JSON.stringify(settings) }],
  };
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata,
      spec: { selector: labels, ports: [{ port: 443, targetPort: PORT }] },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {
        selector: { matchLabels: labels },
        strategy: { type: 'Recreate' },
        template: {
          metadata: { labels },
          spec: { nodeName: node, terminationGracePeriodSeconds: 1, containers: [container] },
        },
      },
    },
    ...roles.map((role) => byRole[role]),
  ];
}

/** Packs the running Node.js, its libraries and the server into an archive for `ctr -n k8s.io images import`. */
export async function buildWebhookImage(directory: string): Promise<{ reference: string; path: string }> {
  const libraries = execFileSync('ldd', [process.execPath], { encoding: 'utf8' }).match(/\/\S+(?= \(0x)/g) ?? [];
  const layer = await layerOf([
    ...[process.execPath, ...libraries].map((file) => ({ path: join(file).slice(1), file })),
    { path: 'server.mjs', file: fileURLToPath(new URL('../fixtures/webhook/server.mjs', import.meta.url)) },
  ]);
  const architecture = process.arch === 'arm64' ? 'arm64' : 'amd64';
  const image = assembleImage(architecture, [layer], { Entrypoint: [process.execPath, '/server.mjs'], User: '65534' });
  const path = join(directory, 'webhook.tar');
  await mkdir(directory, { recursive: true });
  await writeFile(path, archiveOf(WEBHOOK_IMAGE, image));
  return { reference: WEBHOOK_IMAGE, path };
}
