import type { Provider, ProviderContext } from './provider.ts';

/** Loads only the provider that the cluster uses. */
export async function openProvider(context: ProviderContext): Promise<Provider> {
  if (context.cluster.spec.provider.ssh) {
    const { SshProvider } = await import('./ssh/provider.ts');
    return new SshProvider(context);
  }
  const { LocalProvider } = await import('./local/provider.ts');
  return new LocalProvider(context);
}
