import type { Finding } from '../model/finding.ts';
import { isMapping, type Mapping } from '../util/mapping.ts';
import type { Path } from '../util/yaml.ts';

/** What the command line puts in the place of the file's own settings. */
export interface Lifts {
  readonly kubernetesVersion?: string | undefined;
  readonly osFamily?: string | undefined;
  readonly networkPlugin?: string | undefined;
  /** The cluster's name, for a file that has none or whose own is taken. */
  readonly clusterName?: string | undefined;
  /** `none` lets the nodes do without; `external` has them wait for one that the user runs. */
  readonly cloudController?: 'external' | 'none' | undefined;
  /** False leaves out the provider's storage driver. */
  readonly csi?: boolean | undefined;
  /** Rehearse the file's topology in containers, under another name. */
  readonly provider?: 'local' | undefined;
}

export type Warn = (path: Path, finding: Pick<Finding, 'code' | 'message' | 'fix'>) => void;

/** The mapping under a key, which is made if need be. */
function within(parent: Mapping, key: string): Mapping {
  if (!isMapping(parent[key])) parent[key] = {};
  return parent[key] as Mapping;
}

const MAX_NAME = 40;

export const nameThatFits = (name: string, room: number = MAX_NAME): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '')
    .slice(0, room)
    .replace(/-$/, '');

/** Other tools allow more in a name and a version than Slipway does. */
export function makeFit(cluster: Mapping, warn: Warn): void {
  const metadata = within(cluster, 'metadata');
  const { name } = metadata;
  if (typeof name === 'string' && nameThatFits(name) !== name) {
    metadata.name = nameThatFits(name);
    within(metadata, 'annotations')['slipway.dev/source-name'] = name;
    const message = `The cluster is named "${metadata.name}": a name has at most ${MAX_NAME} lower-case letters, digits and "-".`;
    warn(['metadata', 'name'], { code: 'FIELD_CHANGED', message, fix: 'Choose another with --cluster-name.' });
  }
  const kubernetes = within(within(cluster, 'spec'), 'kubernetes');
  const [, release, suffix] = /^v?(\d+\.\d+(?:\.\d+)?)([-+][-+.\w]+)$/.exec(String(kubernetes.version)) ?? [];
  if (!release) return;
  kubernetes.version = release;
  warn(['spec', 'kubernetes', 'version'], {
    code: 'FIELD_CHANGED',
    message: `The version's suffix "${suffix}" is not carried over: Slipway installs the Kubernetes project's own ${release}.`,
    fix: 'Choose another version with --kubernetes-version.',
  });
}

const CLOUDS = ['vsphere', 'cloudDirector', 'openstack', 'azure'];
const ENFORCING: readonly unknown[] = ['cilium', 'calico', 'canal', 'antrea'];

function liftNetwork(spec: Mapping, plugin: string, warn: Warn): void {
  const network = within(spec, 'network');
  const former = network.plugin;
  network.plugin = plugin;
  if (former === plugin) return;
  // An add-on of the network's name holds that network's settings, and would install it all the same.
  if (Array.isArray(spec.addons)) {
    for (const addon of spec.addons.filter(isMapping)) if (addon.name === former) addon.enabled = false;
  }
  if (!ENFORCING.includes(former) || ENFORCING.includes(plugin) || plugin === 'none') return;
  warn(['spec', 'network', 'plugin'], {
    code: 'POLICIES_NOT_ENFORCED',
    message: `--network-plugin puts ${plugin} in the place of ${former}, so NetworkPolicy is not enforced.`,
    fix: 'Leave the flag out for a cluster that relies on network policies.',
  });
}

/** Edits a spec that has not been checked yet. */
export function lift(
  cluster: Mapping,
  { kubernetesVersion, osFamily, networkPlugin, clusterName, cloudController, csi }: Lifts,
  warn: Warn,
): void {
  const spec = within(cluster, 'spec');
  if (clusterName !== undefined) within(cluster, 'metadata').name = clusterName;
  if (kubernetesVersion !== undefined) within(spec, 'kubernetes').version = kubernetesVersion;
  if (networkPlugin !== undefined) liftNetwork(spec, networkPlugin, warn);
  for (const name of CLOUDS.filter((each) => isMapping(spec.provider) && spec.provider[each] !== undefined)) {
    const cloud = within(within(spec, 'provider'), name);
    if (cloudController) cloud.cloudController = cloudController === 'external' && cloudController;
    if (csi === false) cloud.csi = { enabled: false };
  }
  if (osFamily === undefined) return;
  const groups = [within(spec, 'controlPlane'), spec.etcd, ...(Array.isArray(spec.workers) ? spec.workers : [])];
  for (const group of groups.filter(isMapping)) within(group, 'os').family = osFamily;
}
