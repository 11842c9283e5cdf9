import { plainValue } from '../../util/yaml.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { nameThatFits } from '../lift.ts';
import { looksSecret } from '../secret-text.ts';
import { fromBase64, selects, settle } from './fields.ts';
import { renderYaml } from './go-template.ts';
import { kindOf, nameOf } from './objects.ts';
import type { Context } from './providers/provider.ts';

interface Software {
  readonly origin: Field;
  readonly name: string;
  /** The pod network that it is, if it is one. */
  readonly network: string | undefined;
  /** Left out if it cannot be carried over. */
  readonly source?: Record<string, Draft>;
}

/** In order: Canal is made of Calico and Flannel. */
const NETWORKS: readonly (readonly [name: string, words: RegExp])[] = [
  ['canal', /canal/],
  ['calico', /calico|tigera/],
  ['cilium', /cilium/],
  ['antrea', /antrea/],
  ['flannel', /flannel/],
  ['none', /kindnet|weave|kube-router|kube-ovn|azure-cni/],
];

const networkIn = (text: string): string | undefined => NETWORKS.find(([, words]) => words.test(text))?.[0];

/** The manifests, charts and credentials of the four clouds' controllers and storage drivers. */
const OF_PROVIDER =
  /cloud-provider-(vsphere|azure|openstack|for-cloud-director)|(vsphere|openstack|azure)-cloud-(controller|node)-manager|vsphere-(csi|cpi|config-secret)|csi-vsphere|csi\.vsphere|azuredisk-csi|cinder[-.]csi|cloud-director-named-disk-csi/;

function leaveToProvider(field: Field): void {
  field
    .settle()
    .note(
      'is left out, since the provider installs its own cloud controller and storage driver',
      'Set cloudController and csi of the provider to change that.',
    );
}

function resourceOf(reference: Field, { objects, hasCloud }: Context): Software[] {
  const name = reference.get('name').peek() ?? '';
  const object = objects.lookUp(reference)?.settle();
  if (!object) {
    reference.lose(
      'shape',
      `${kindOf(reference)}/${name} is not in the file`,
      'Give the file that holds it with --include.',
    );
    return [{ origin: reference, name, network: networkIn(name) }];
  }
  const isSecret = kindOf(object) === 'Secret';
  const parts = { ...object.get('data').textMap() };
  if (isSecret) for (const [key, value] of Object.entries(parts)) parts[key] = fromBase64(value);
  const content = Object.entries({ ...parts, ...object.get('stringData').textMap() })
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([, text]) => text.trim())
    .join('\n---\n');
  if (!content) return [];
  const images = (content.match(/\bimage"?: .*/g) ?? []).join('\n');
  const network = networkIn(images);
  // A StorageClass of the user's own names the driver too, so a ConfigMap is judged by its name and images.
  if (hasCloud && !network && OF_PROVIDER.test(`${name}\n${isSecret ? content : images}`)) {
    leaveToProvider(reference);
    return [];
  }
  if (!isSecret && !/^kind: *["']?Secret\b|"kind": *"Secret"|PRIVATE KEY-----/m.test(content))
    return [{ origin: object, name, network, source: { content: `${content}\n` } }];
  reference.lose(
    'shape',
    'it holds Secrets, which a spec never does',
    'Save the manifests in a file, and name it in the addons of a native spec.',
  );
  return [{ origin: reference, name, network }];
}

function chartOf(proxy: Field, { cluster, layout, hasCloud }: Context): Software[] {
  const spec = proxy.get('spec');
  const chart = spec.get('chartName').text() ?? '';
  if (hasCloud && OF_PROVIDER.test(chart)) {
    leaveToProvider(spec);
    return [];
  }
  const software = { origin: proxy, name: spec.get('releaseName').text() ?? nameOf(proxy), network: networkIn(chart) };
  spec.get('credentials').lose('shape', 'Slipway logs in to no chart repository');
  const plain = ({ node }: Field): unknown => node && plainValue(node);
  const data = {
    Cluster: plain(cluster),
    ControlPlane: plain(layout.controlPlane.origin),
    InfraCluster: { spec: plain(layout.infrastructure) },
  };
  const template = spec.get('valuesTemplate');
  const values = renderYaml(template, data);
  const isSecret =
    values && looksSecret(JSON.stringify(plainValue(values)).replaceAll(/:(true|false|null|[{[]|"")/g, ''));
  if (isSecret)
    template.lose(
      'shape',
      'it seems to hold a credential, which a spec never does',
      'Use valuesFiles in a native spec.',
    );
  if (!values || isSecret) {
    spec.settle();
    return [software];
  }
  const source = {
    chart,
    repository: spec.get('repoURL'),
    version: spec.get('version'),
    namespace: spec.get('namespace'),
    values: template.as((plainValue(values) ?? undefined) as Draft),
  };
  return [{ ...software, source }];
}

function softwareOf(context: Context): Software[] {
  const { cluster, objects } = context;
  const labels = { 'cluster.x-k8s.io/cluster-name': nameOf(cluster), ...cluster.at('metadata.labels').textMap() };
  return objects.ofKind('ClusterResourceSet', 'HelmChartProxy').flatMap((object) => {
    const selector = object.at('spec.clusterSelector');
    const isChart = kindOf(object) === 'HelmChartProxy';
    if (!isChart && !selector.filled) selector.refuse('must not be empty', 'Select the Cluster by its labels.');
    if (!selects(selector, labels)) return [];
    settle(objects.use(object), 'spec.strategy', 'spec.reconcileStrategy');
    return isChart
      ? chartOf(object, context)
      : object
          .at('spec.resources')
          .items()
          .flatMap((each) => resourceOf(each, context));
  });
}

/** Cluster API installs no pod network, so it is told from the add-ons, or from the label by which people select one. */
function pluginOf(provided: Software | undefined, { cluster }: Context): Draft {
  if (provided?.source) return provided.origin.as(provided.network);
  const label = cluster.at('metadata.labels.cni');
  const named = provided?.network ?? networkIn(label.peek() ?? '');
  const fix = 'Choose another with --network-plugin.';
  if (named && named !== 'none') {
    (provided?.origin ?? label).note(`asks for ${named}, so Slipway installs its own version of that`, fix);
    return (provided?.origin ?? label).as(named);
  }
  if (provided) return provided.origin.as('none');
  cluster.note("installs no pod network, so it gets Slipway's builtin one, which does not enforce NetworkPolicy", fix);
  return undefined;
}

export function addonsOf(context: Context): { addons: Draft; plugin: Draft } {
  const software = softwareOf(context);
  const networks = software.filter(({ network }) => network);
  const provided = networks.find(({ source }) => source) ?? networks[0];
  const names = new Set<string>();
  const addons = software.flatMap((each) => {
    // An add-on under the network's name takes the place of Slipway's own.
    const wanted = each === provided && each.network !== 'none' ? String(each.network) : nameThatFits(each.name, 53);
    if (!each.source) return [];
    const name = names.has(wanted) ? `${wanted}-${names.size}` : wanted;
    names.add(name);
    return each.origin.as({ name, ...each.source });
  });
  return { addons, plugin: pluginOf(provided, context) };
}
