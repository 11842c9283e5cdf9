import { messageOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { minorOf } from '../../spec/versions.ts';
import type { KubeClient } from '../client.ts';
import { REMOVALS } from './removals.ts';

const SAMPLE = /^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm;

export interface Upgrade {
  readonly from: string;
  readonly to: string;
  /** The user knows of these requests, so they are only warnings. */
  readonly allowed?: boolean;
}

export interface DeprecatedUse {
  readonly apiVersion: string;
  readonly resource: string;
  readonly removedIn: string | undefined;
}

/** The deprecated APIs that a server has been asked for since it started. */
export function deprecatedUses(metrics: string): DeprecatedUse[] {
  return [...metrics.matchAll(SAMPLE)].map(([, text = '']) => {
    const labels = new Map([...text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, key, value]) => [key, value]));
    const apiVersion = [labels.get('group'), labels.get('version')].filter(Boolean).join('/');
    const removedIn = labels.get('removed_release') || REMOVALS[apiVersion]?.removedIn;
    return { apiVersion, resource: labels.get('resource') ?? '', removedIn };
  });
}

function findingFor({ apiVersion, resource, removedIn }: DeprecatedUse, { allowed }: Upgrade, url: string): Finding {
  const successor = REMOVALS[apiVersion]?.successor ?? 'a newer version';
  return {
    code: 'API_REMOVED',
    severity: allowed ? 'warning' : 'error',
    subject: { kind: 'API', name: `${apiVersion}/${resource}` },
    message: `A client has asked for ${apiVersion}/${resource}, which Kubernetes ${removedIn} no longer serves.`,
    evidence: [{ source: `${url}/metrics`, text: 'listed in apiserver_requested_deprecated_apis' }],
    fix:
      `Move it to ${successor}; the audit log marks its requests with k8s.io/removed-release. ` +
      'An API server remembers them until it restarts, so then add --allow-removed-apis.',
  };
}

/** Each API server knows only the requests that came to it, so all are asked. */
export async function checkRemovedApis(
  servers: readonly Pick<KubeClient, 'url' | 'text'>[],
  upgrade: Upgrade,
  signal: AbortSignal,
): Promise<Finding[]> {
  const [from, to] = [minorOf(upgrade.from), minorOf(upgrade.to)];
  if (from === to) return [];
  const isLost = ({ removedIn = '' }: DeprecatedUse): boolean => minorOf(removedIn) > from && minorOf(removedIn) <= to;
  const ask = async (server: (typeof servers)[number]): Promise<Finding[]> => {
    try {
      const uses = deprecatedUses(await server.text('/metrics', signal));
      return uses.filter(isLost).map((use) => findingFor(use, upgrade, server.url));
    } catch (error) {
      signal.throwIfAborted();
      const message = `${server.url} did not say which deprecated APIs are in use: ${messageOf(error)}`;
      const fix = 'Run `slipway plan` again once it answers.';
      const subject = { kind: 'Server', name: server.url };
      return [{ code: 'API_USE_UNKNOWN', severity: 'warning', subject, message, fix }];
    }
  };
  const findings = (await Promise.all(servers.map(ask))).flat();
  return [...new Map(findings.map((finding) => [finding.subject.name, finding])).values()];
}
