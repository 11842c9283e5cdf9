import type { Finding, Location } from '../model/finding.ts';
import { SUPPORTED_MINORS, versionsOf } from './versions.ts';

/** The newest that every release source has. */
export const COMMON_MINOR = SUPPORTED_MINORS.findLast((minor) => versionsOf(minor)?.patch.packages) ?? '';

/** The error for a Kubernetes version that Slipway cannot build. Loading a spec reports it as a warning only. */
export function versionFinding(version: string | undefined, location?: Location): Finding | undefined {
  if (version === undefined) return undefined;
  if (SUPPORTED_MINORS.includes(version.replace(/^v/, '').split('.', 2).join('.'))) return undefined;
  return {
    code: 'VERSION_UNSUPPORTED',
    severity: 'error',
    subject: { kind: 'Version', name: version },
    message: `Kubernetes ${version} is not supported.`,
    fix: `Set spec.kubernetes.version to one from ${SUPPORTED_MINORS[0]} to ${SUPPORTED_MINORS.at(-1)}, or give --kubernetes-version.`,
    flags: ['--kubernetes-version', COMMON_MINOR],
    ...(location && { location }),
  };
}
