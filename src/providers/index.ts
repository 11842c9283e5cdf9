import type { Provider, ProviderContext } from './provider.ts';

/** Loads only the provider that the cluster uses. */
export async function openProvider(context: ProviderContext): Promise<Provider> {
  const { LocalProvider } = await import('./local/provider.ts');
  return new LocalProvider(context);
}
