import type { Input } from '../../importer.ts';
import type { Layout } from '../layout.ts';
import { apiGroupOf, kindOf } from '../objects.ts';
import { azure } from './azure.ts';
import { cloudDirector } from './cloud-director.ts';
import { docker } from './docker.ts';
import { openstack } from './openstack.ts';
import type { Provider } from './provider.ts';
import { tinkerbell } from './tinkerbell.ts';
import { vsphere } from './vsphere.ts';

const PROVIDERS = new Map<string, Provider>([
  ['AzureCluster', azure],
  ['VSphereCluster', vsphere],
  ['OpenStackCluster', openstack],
  ['VCDCluster', cloudDirector],
  ['TinkerbellCluster', tinkerbell],
  ['DockerCluster', docker],
  ['DevCluster', docker],
]);

/** With no provider to read, the machines are the user's to bring. */
const foreign: Provider = {
  hasCloud: false,
  read({ layout }) {
    layout.infrastructure.settle();
    const machinesOf = ({ machine }: Layout['controlPlane']): object => {
      machine.settle();
      return {};
    };
    return { provider: { ssh: {} }, endpointType: 'external', machinesOf };
  },
};

export function providerFor({ provider, controlPlane }: Layout, { ledger }: Input): Provider {
  // Without its ClusterClass a topology is only counts and a version, which can be rehearsed. The lack blocks `plan`.
  if (!provider.filled && !controlPlane.config.present && !controlPlane.machine.present) return docker;
  const kind = kindOf(provider).replace(/Template$/, '');
  // vSphere's Supervisor has objects of the same kinds in a group of its own.
  const isSupervisor = apiGroupOf(provider).startsWith('vmware.');
  const known = isSupervisor ? undefined : PROVIDERS.get(kind);
  if (known) return known;
  const what = kind
    ? `is of kind ${kind}${isSupervisor ? ' in a Supervisor' : ''}, for which Slipway has no provider`
    : 'is missing';
  ledger.need(
    {
      code: 'PROVIDER_UNSUPPORTED',
      message: `${provider.name} ${what}, so the settings of the machines are not carried over.`,
      fix: 'Convert the file and list your own machines under hosts, or rehearse it with --provider local.',
      location: provider.location,
      flags: ['--provider', 'local'],
    },
    true,
  );
  return foreign;
}
