import { ensureAge } from '../../src/release/age.ts';
import { hostArchitecture } from '../../src/release/index.ts';
import { CACHE } from './cli.ts';

/** The real `age`, as the `packages` source gives it to the control planes. The first call needs the network. */
export const cachedAge = () =>
  ensureAge(
    { cacheDirectory: CACHE, env: process.env },
    { source: 'packages', version: '1.34.3', architecture: hostArchitecture(), nodeBase: false },
    { signal: AbortSignal.timeout(600_000), progress: () => undefined },
  );
