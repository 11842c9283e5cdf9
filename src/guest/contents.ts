import { isOlder, OLDEST, USE_SUPPORTED } from '../checks/rules/platform.ts';
import type { HostFacts } from '../host/facts.ts';
import { parseReport } from '../host/script.ts';
import { type Evidence, type Finding, machineSubject } from '../model/finding.ts';
import type { Group } from '../spec/schema.ts';

/** What a new machine's image turns out to hold, beyond the facts of any host. */
export interface Contents {
  /** cloud-init is still at work, and nothing else is known yet. */
  readonly busy: boolean;
  readonly cloudInit?: string | undefined;
  readonly datasource?: string | undefined;
  readonly errors: readonly string[];
  /** The version of a kubelet that stands where Slipway's will not replace it. */
  readonly kubernetes?: string | undefined;
  /** Files that only a member of a cluster has. */
  readonly remains: readonly string[];
  readonly lacks: readonly string[];
}

function resultIn(text: string): { datasource?: unknown; errors?: unknown } {
  try {
    return (JSON.parse(text) as { v1?: object } | null)?.v1 ?? {};
  } catch {
    return {};
  }
}

export function parseContents(text: string): Contents {
  const all = parseReport(text);
  const { datasource, errors } = resultIn(all('result')[0] ?? '');
  const [kubelet] = all('kubelet');
  return {
    busy: all('busy').length > 0,
    cloudInit: all('cloudInit')[0] || undefined,
    datasource: typeof datasource === 'string' ? /^DataSource(\w+)/.exec(datasource)?.[1] : undefined,
    errors: Array.isArray(errors) ? errors.map(String) : [],
    kubernetes: kubelet === undefined ? undefined : kubelet.replace(/^v/, '') || 'of an unknown version',
    remains: all('remains'),
    lacks: all('lacks'),
  };
}

type Facts = Pick<HostFacts, 'os' | 'architecture' | 'ownContainerd'>;

const systemOf = ({ os }: Facts): string => `${os.id || 'an unknown system'} ${os.version}`.trim();

export const describeContents = (facts: Facts, { cloudInit, datasource, kubernetes }: Contents): string =>
  [
    `${systemOf(facts)} on ${facts.architecture}`,
    cloudInit && `cloud-init ${cloudInit}`,
    datasource && `datasource ${datasource}`,
    kubernetes && `Kubernetes ${kubernetes}`,
  ]
    .filter(Boolean)
    .join(', ');

/** Why a machine with this image cannot be a node of its group. */
export function objectionsTo(name: string, group: Group, facts: Facts, contents: Contents): Finding[] {
  const findings: Finding[] = [];
  const refuse = (code: Uppercase<string>, says: string, fix: string, ...more: Evidence[]): void => {
    const evidence = [{ source: name, text: describeContents(facts, contents) }, ...more];
    findings.push({
      code,
      severity: 'error',
      subject: machineSubject(name),
      message: `The image of ${name} ${says}.`,
      fix,
      evidence,
    });
  };
  const { os, architecture, ownContainerd } = facts;
  const { family, users, ntpServers, trustedCa } = group.os;
  const known = OLDEST.get(os.id);
  if (known ? isOlder(os.version, known.version) : !os.like.some((id) => OLDEST.has(id)))
    refuse('OS_UNSUPPORTED', `holds ${systemOf(facts)}, which is not supported`, USE_SUPPORTED);
  else if (family && family !== known?.family)
    refuse(
      'OS_FAMILY_MISMATCH',
      `holds ${systemOf(facts)}, but os.family is ${family}`,
      'Name another image, or correct os.family.',
    );
  if (!['amd64', 'arm64'].includes(architecture))
    refuse('ARCHITECTURE_UNSUPPORTED', `is for ${architecture}`, 'Use an image for amd64 or arm64.');
  if (contents.remains.length > 0) {
    const fix = 'Use a stock cloud image, or one that has never joined a cluster.';
    refuse(
      'IMAGE_IN_OTHER_CLUSTER',
      `was taken from a member of a cluster: it has ${contents.remains.join(', ')}`,
      fix,
    );
  }
  if (contents.lacks.length > 0 && group.commands.before.length === 0)
    refuse(
      'HOST_PROGRAM_MISSING',
      `lacks ${contents.lacks.join(', ')}`,
      'Use a stock cloud image, or install them with commands.before.',
    );
  if (ownContainerd && isOlder(ownContainerd, '1.6'))
    refuse(
      'CONTAINERD_TOO_OLD',
      `holds containerd ${ownContainerd}, which the kubelet cannot use`,
      'Use a stock cloud image.',
    );
  // An older one knows the setting by another name, and passes over this one in silence.
  if (trustedCa && contents.cloudInit && isOlder(contents.cloudInit, '22.1'))
    refuse(
      'CLOUD_INIT_FAILED',
      `holds cloud-init ${contents.cloudInit}, and os.trustedCa needs 22.1`,
      'Use a newer image, or remove that setting.',
    );
  // An image's own modules may fail to no effect on the cluster. Those that carry the spec's settings may not.
  const asked = [users?.length && 'users.groups', ntpServers?.length && 'ntp', trustedCa && 'ca.certs'].filter(Boolean);
  const failed = contents.errors.filter((text) => asked.some((module) => new RegExp(`^\\W*${module}\\b`).test(text)));
  if (failed.length > 0) {
    const quoted = failed.map((text) => ({ source: 'cloud-init', text: text.slice(0, 300) }));
    refuse(
      'CLOUD_INIT_FAILED',
      "could not apply the group's os settings",
      'Mend what cloud-init names, or remove that setting.',
      ...quoted,
    );
  }
  return findings;
}
