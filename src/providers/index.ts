import type { Driver } from '../guest/driver.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { type ProviderName, providerName } from '../spec/groups.ts';
import type { Provider, ProviderContext } from './provider.ts';

const DRIVERS: Partial<Record<ProviderName, () => Promise<{ openDriver(context: ProviderContext): Driver }>>> = {
  vsphere: () => import('./vsphere/index.ts'),
  cloudDirector: () => import('./cloud-director/index.ts'),
  metal: () => import('./metal/index.ts'),
  openstack: () => import('./openstack/index.ts'),
  azure: () => import('./azure/index.ts'),
};

/** Loads only the provider that the cluster uses. */
export async function openProvider(context: ProviderContext): Promise<Provider> {
  const name = providerName(context.cluster.spec);
  if (name === 'ssh') {
    const { SshProvider } = await import('./ssh/provider.ts');
    return new SshProvider(context);
  }
  if (name === 'local') {
    const { LocalProvider } = await import('./local/provider.ts');
    return new LocalProvider(context);
  }
  const load = DRIVERS[name];
  if (!load) {
    throw new SlipwayError(`Provider ${name} is not available in this version of Slipway.`, {
      code: 'PROVIDER_UNAVAILABLE',
      subject: clusterSubject(context.cluster.metadata.name),
      fix: 'Use provider "ssh" with machines that you have made, or "local" for containers on this computer.',
    });
  }
  const [{ GuestProvider }, { openDriver }] = await Promise.all([import('../guest/provider.ts'), load()]);
  return new GuestProvider(context, openDriver(context));
}
