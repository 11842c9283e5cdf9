import { at } from '../addons/objects.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject, Named } from '../kube/objects.ts';
import { noneIfUnserved } from './kinds.ts';
import { CLUSTERCTL, labelOf, labelsOf, type ProviderName, type ProviderType } from './providers.ts';

/** On an entry from before its provider is applied until its webhooks have answered. `init` does such a one again. */
const UNPROVEN = 'slipway.dev/unproven';
const API_VERSION = `${CLUSTERCTL}/v1alpha3`;

export interface InstalledProvider extends ProviderName {
  readonly version: string;
  readonly namespace: string;
}

export interface Entry extends InstalledProvider {
  readonly proven: boolean;
}

const text = { type: 'string' };

/** The same API as clusterctl's, so that either tool can take over from the other. */
export const INVENTORY_DEFINITION: KubeObject = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `providers.${CLUSTERCTL}`, labels: { [CLUSTERCTL]: '', [`${CLUSTERCTL}/core`]: 'inventory' } },
  spec: {
    group: CLUSTERCTL,
    scope: 'Namespaced',
    names: { kind: 'Provider', plural: 'providers', categories: ['cluster-api'] },
    versions: [
      {
        name: 'v1alpha3',
        served: true,
        storage: true,
        additionalPrinterColumns: [
          { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ...Object.entries({ Type: '.type', Provider: '.providerName', Version: '.version' }).map(
            ([name, jsonPath]) => ({
              ...text,
              name,
              jsonPath,
            }),
          ),
        ],
        schema: {
          openAPIV3Schema: {
            type: 'object',
            properties: { providerName: text, type: text, version: text, watchedNamespace: text },
          },
        },
      },
    ],
  },
};

export const entryObject = (provider: InstalledProvider): KubeObject => ({
  apiVersion: API_VERSION,
  kind: 'Provider',
  metadata: {
    name: labelOf(provider),
    namespace: provider.namespace,
    labels: { ...labelsOf(provider), [`${CLUSTERCTL}/core`]: 'inventory' },
    annotations: { [UNPROVEN]: 'true' },
  },
  providerName: provider.name,
  type: provider.type,
  version: provider.version,
});

export async function markProven(api: KubeClient, provider: InstalledProvider, signal: AbortSignal): Promise<void> {
  const path = await api.pathOf(entryObject(provider), signal);
  await api.patch(path, { metadata: { annotations: { [UNPROVEN]: null } } }, 'merge', signal);
}

export async function listEntries(api: KubeClient, signal: AbortSignal): Promise<Entry[]> {
  const items = await api.list<Named>(`/apis/${API_VERSION}/providers`, signal).catch(noneIfUnserved);
  return items.map((item) => ({
    name: String(at(item, 'providerName')),
    type: at(item, 'type') as ProviderType,
    version: String(at(item, 'version')),
    namespace: item.metadata.namespace ?? '',
    proven: item.metadata.annotations?.[UNPROVEN] === undefined,
  }));
}
