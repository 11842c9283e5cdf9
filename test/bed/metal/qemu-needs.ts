import { ensureInstaller } from '../../../src/release/installer/index.ts';
import { CACHE } from '../cli.ts';
import { call } from '../hosts/programs.ts';
import { prepareDebianImage } from './qemu-image.ts';

const task = { signal: new AbortController().signal, progress: () => undefined };

export const cachedInstaller = () => ensureInstaller({ cacheDirectory: CACHE, env: process.env }, {}, task);

/** The installer and the BMCs' programs, and on request QEMU and a Debian image. It comes before sealing. */
export async function prepareMetal(parts: readonly ('vm' | 'image')[]): Promise<void> {
  const programs = async () => {
    await cachedInstaller();
    for (const set of ['bmc', ...parts.filter((part) => part === 'vm')]) await call('sh', ['scripts/install.sh', set]);
  };
  await Promise.all([programs(), parts.includes('image') && prepareDebianImage()]);
}
