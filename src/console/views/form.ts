import { choice, labelled } from '../controls.ts';
import { type Child, fill, h } from '../dom.ts';
import { Fields, folded, type Schema } from '../fields.ts';
import { PROVIDERS, providerTitle } from '../format.ts';
import { section } from '../parts.ts';
import { child, kept, objectIn, type Slot } from '../slot.ts';

/** What most clusters on a provider set. */
const USUAL: Readonly<Record<string, readonly string[]>> = {
  ssh: ['user', 'keyFile'],
  vsphere: ['server', 'thumbprint', 'datacenter', 'computeCluster', 'datastore', 'network'],
  cloudDirector: ['server', 'org', 'vdc', 'network'],
  metal: ['hardwareCsv'],
  openstack: ['cloud', 'authUrl', 'region', 'network', 'externalNetwork'],
  azure: ['subscriptionId', 'location', 'resourceGroup'],
};

export const blankSpec = (provider: string = 'local'): unknown => ({
  apiVersion: 'slipway.dev/v1',
  kind: 'Cluster',
  spec: { provider: { [PROVIDERS[provider]?.key ?? provider]: {} }, workers: [{ name: 'general' }] },
});

const group = (title: string, ...fields: Child[]): HTMLElement =>
  section(title, h('div', { class: 'card fields' }, fields));

const without = (schema: Schema, ...names: string[]): Schema => ({
  ...schema,
  properties: Object.fromEntries(Object.entries(schema.properties ?? {}).filter(([name]) => !names.includes(name))),
});

/** The form of a native spec. A cluster that exists keeps its name and its provider. */
export function specForm(root: Schema, cluster: Slot, providers: readonly string[], exists: boolean): HTMLElement {
  const fields = new Fields(root);
  const spec = child(cluster, 'spec');
  const schemaAt = (...path: string[]): Schema => fields.at(root, 'spec', ...path);
  const provider = child(spec, 'provider');
  const providerKey = (): string => Object.keys(objectIn(provider))[0] ?? 'local';
  const dependent = h('div', { class: 'stack' });

  const draw = (): void => {
    const key = providerKey();
    const own = schemaAt('provider', key);
    const size = key === 'ssh' ? ['hosts'] : key === 'local' || key === 'metal' ? ['count'] : ['count', 'machine'];
    const worker = fields.at(schemaAt('workers').items ?? {});
    const endpoint =
      key !== 'local' && fields.field('Endpoint', schemaAt('endpoint', 'host'), child(child(spec, 'endpoint'), 'host'));
    fill(
      dependent,
      key !== 'local' && group(providerTitle(key), fields.of(own, kept(child(provider, key)), USUAL[key] ?? [])),
      group('Control plane', endpoint, fields.of(schemaAt('controlPlane'), child(spec, 'controlPlane'), size)),
      group(
        'Workers',
        fields.list(
          'Group',
          child(spec, 'workers'),
          (each) => fields.of(worker, each, ['name', ...size]),
          'Add a group',
        ),
      ),
      h(
        'div',
        { class: 'card' },
        folded('Network, add-ons, backups and all other settings', () => [
          fields.of(without(fields.at(root, 'metadata'), 'name'), child(cluster, 'metadata')),
          fields.of({ properties: others(key) }, spec),
          key === 'local' && fields.field(providerTitle(key), own, kept(child(provider, key))),
        ]),
      ),
    );
  };
  // A value has one control, so those that are shown above are left out below.
  const others = (key: string): Record<string, Schema> => ({
    ...without(schemaAt(), 'provider', 'controlPlane', 'workers').properties,
    kubernetes: without(schemaAt('kubernetes'), 'version'),
    ...(key !== 'local' && { endpoint: without(schemaAt('endpoint'), 'host') }),
  });
  draw();

  const keys = new Set([...providers.map((word) => PROVIDERS[word]?.key ?? word), providerKey()]);
  const chooser = choice(
    [...keys].map((key) => [key, providerTitle(key)]),
    providerKey(),
    (key) => {
      provider.set({ [key]: {} });
      draw();
    },
  );
  return h(
    'div',
    { class: 'stack' },
    group(
      'Cluster',
      !exists && [
        fields.field('Cluster name', fields.at(root, 'metadata', 'name'), child(child(cluster, 'metadata'), 'name')),
        labelled('Provider', chooser, 'Where the machines come from.'),
      ],
      fields.field(
        'Kubernetes version',
        schemaAt('kubernetes', 'version'),
        child(child(spec, 'kubernetes'), 'version'),
      ),
    ),
    dependent,
  );
}
