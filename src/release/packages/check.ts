import type { Finding } from '../../model/finding.ts';
import { type Environment, findProgram } from '../../util/process.ts';
import { hostArchitecture } from '../catalog.ts';
import type { Missing, ReleaseRequest } from '../request.ts';

/** What keeps this computer from building from packages. */
export function checkPackages(request: ReleaseRequest, env: Environment, missing: Missing): Finding[] {
  const findings: Finding[] = [];
  const add = (code: Uppercase<string>, message: string, fix: string): number =>
    findings.push({ code, severity: 'error', subject: { kind: 'Release', name: request.version }, message, fix });
  const upstream = 'take the release from upstream with --release-source upstream';

  if (process.platform !== 'linux') {
    add('RELEASE_NEEDS_LINUX', 'The packages source builds only on Linux.', `Use a Linux computer, or ${upstream}.`);
    return findings;
  }
  if (request.architecture !== hostArchitecture()) {
    add(
      'RELEASE_FOREIGN_ARCHITECTURE',
      `The packages source cannot build for ${request.architecture} on this ${hostArchitecture()} computer.`,
      `Build on an ${request.architecture} computer, or ${upstream}.`,
    );
  }
  if (missing.programs && !findProgram('micromamba', env)) {
    add(
      'RELEASE_PROGRAM_MISSING',
      'The packages source needs micromamba, which is not on the PATH.',
      `Install micromamba (https://mamba.readthedocs.io), or ${upstream}.`,
    );
  }
  if (!findProgram('mmdebstrap', env)) {
    add(
      'RELEASE_PROGRAM_MISSING',
      'The packages source needs mmdebstrap, which is not on the PATH.',
      `Run \`sudo apt-get install mmdebstrap debian-archive-keyring\`, or ${upstream}.`,
    );
  }
  if (missing.nodeBase && process.getuid?.() !== 0) {
    add(
      'RELEASE_NEEDS_ROOT',
      "The packages source needs root to install the local nodes' Debian system.",
      `Repeat the command as root, or ${upstream}.`,
    );
  }
  return findings;
}
