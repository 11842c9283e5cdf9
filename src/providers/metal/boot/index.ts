import { checkInstaller, ensureInstaller } from '../../../release/installer/index.ts';
import type { ProviderContext } from '../../provider.ts';
import type { BootService, Server } from './job.ts';
import { Boot } from './service.ts';

export type { Armed, BootService, DiskImage, Identity, Job, Outcome, Seed, Server } from './job.ts';
export { DEFAULT_PORT, SEED_FOLDER } from './protocol.ts';

/** `servers` is the whole inventory. */
export function openBootService(
  context: Pick<ProviderContext, 'cluster' | 'env' | 'cacheDirectory' | 'attachment'>,
  servers: readonly Server[],
): BootService {
  const { provider, release } = context.cluster.spec;
  return new Boot({
    settings: provider.metal?.boot ?? {},
    servers,
    route: { env: context.env, ca: release.caFile ? context.attachment(release.caFile) : release.ca },
    cacheDirectory: context.cacheDirectory,
    installer: {
      check: () => checkInstaller(context),
      ensure: (task) => ensureInstaller(context, { mirrors: { apt: release.mirrors.apt } }, task),
    },
  });
}
