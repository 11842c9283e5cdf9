import type { Driver } from '../guest/driver.ts';
import { type ProviderName, providerName } from '../spec/groups.ts';
import type { Provider, ProviderContext } from './provider.ts';

type Load = () => Promise<{ openDriver(context: ProviderContext): Driver }>;

const DRIVERS: Record<Exclude<ProviderName, 'local' | 'ssh'>, Load> = {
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
  const [{ GuestProvider }, { openDriver }] = await Promise.all([import('../guest/provider.ts'), DRIVERS[name]()]);
  return new GuestProvider(context, openDriver(context));
}
