import type { Task } from '../../engine/step.ts';
import { messageOf, refuseOnErrors, SlipwayError } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { findProgram } from '../../util/process.ts';
import { remember, startBuild } from '../build.ts';
import { Cache } from '../cache.ts';
import { type ReleaseContext, type ReleaseRequest, unlocked } from '../request.ts';
import { inWorkspace, unwritable } from '../workspace.ts';
import { type Installer, installerEntry } from './recipe.ts';

// The installer has an entry of its own in the cache, so only bare metal fetches it. It is made from Debian's packages
// whichever source the rest of the release has.

export { ARGUMENT_ROOM, type Installer } from './recipe.ts';

const PROBLEM = { code: 'INSTALLER_UNAVAILABLE', subject: { kind: 'Release', name: 'installer' } } as const;
const IMPORT = 'import an archive that `slipway release export -f FILE` wrote on another computer';

const findInstaller = (context: ReleaseContext): Promise<Installer | undefined> =>
  new Cache(context.cacheDirectory).load(installerEntry());

/** What would keep `ensureInstaller` from working. Uses no network. */
export async function checkInstaller(context: ReleaseContext): Promise<Finding[]> {
  const isSuitable = process.platform === 'linux' && process.arch === 'x64';
  if ((isSuitable && findProgram('mmdebstrap', context.env)) || (await findInstaller(context))) return [];
  const [lack, cure] = isSuitable
    ? ['mmdebstrap, which is not on the PATH', 'Run `sudo apt-get install mmdebstrap debian-archive-keyring`']
    : ['Linux on amd64', 'Use such a computer'];
  const message = `The bare-metal installer is not in the cache, and building it needs ${lack}.`;
  return [{ ...PROBLEM, severity: 'error', message, fix: `${cure}, or ${IMPORT}.` }];
}

export async function ensureInstaller(
  context: ReleaseContext,
  network: Pick<ReleaseRequest, 'mirrors' | 'unlock'>,
  task: Task,
): Promise<Installer> {
  const cached = await findInstaller(context);
  if (cached) return cached;
  refuseOnErrors(await checkInstaller(context));
  const cache = new Cache(context.cacheDirectory);
  const request = { source: 'packages', version: 'installer', architecture: 'amd64', nodeBase: false } as const;
  const open = await unlocked({ ...network, ...request }, context.env);
  const { buildInstaller } = await import('./build.ts');
  return inWorkspace(cache, task, (scratch) => {
    const build = startBuild({ ...open, cache, scratch, signal: task.signal }, (detail) => task.progress(detail));
    return remember(build, installerEntry(), () => buildInstaller(build));
  })
    .catch((cause: unknown) => {
      if (!(cause instanceof SlipwayError) || task.signal.aborted) throw cause;
      throw new SlipwayError('The bare-metal installer could not be built.', {
        ...PROBLEM,
        evidence: cause.finding.evidence ?? [{ source: 'build', text: messageOf(cause) }],
        fix: `Check that this computer reaches Debian or spec.release.mirrors.apt, and has 1 GB free. Or ${IMPORT}.`,
        cause,
      });
    })
    .catch(unwritable(cache));
}
