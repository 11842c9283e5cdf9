import { X509Certificate } from 'node:crypto';
import { unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { bottlerocketKubeletConfig } from './kubelet.ts';
import type { MachineSettings, SourceGroup } from './platform.ts';
import { oneOf, required } from './rules.ts';

const FAMILIES = ['bottlerocket', 'ubuntu', 'redhat'] as const;
const SYSCTL_FILE = '/etc/sysctl.d/90-cluster.conf';

export type Family = (typeof FAMILIES)[number];

/** Undefined for a family that has been refused. */
export const familyOf = (config: Field): Family | undefined =>
  config.get('osFamily').filled ? oneOf(config.get('osFamily'), FAMILIES) : 'bottlerocket';

export function refuseMixedFamilies([first, ...others]: readonly Field[]): void {
  const family = first && familyOf(first);
  for (const config of others.filter((each) => family && (familyOf(each) ?? family) !== family)) {
    config.get('osFamily').refuse("must be the same as the control plane's osFamily", `Write ${family}.`);
  }
}

/** The system, the users and `hostOSConfiguration`, which the machine configs of all providers share. */
export function hostOs(config: Field, { role }: SourceGroup): MachineSettings {
  const family = familyOf(config);
  const host = config.get('hostOSConfiguration');
  const [bundles, bottlerocket] = [host.get('certBundles'), host.get('bottlerocketConfiguration')];
  for (const field of [bundles, bottlerocket].filter((each) => each.filled && family && family !== 'bottlerocket')) {
    field.refuse('can only be used with osFamily: bottlerocket', 'Remove it.');
  }
  const ntp = host.at('ntpConfiguration.servers');
  if (host.get('ntpConfiguration').present && !ntp.filled) ntp.refuse('cannot be empty', 'Name a time server.');
  bottlerocket.get('boot').lose('security', "Slipway leaves the kernel's command line alone", 'Set it in the image.');
  if (role === 'etcd') bottlerocket.get('kubernetes').settle();

  const sysctls = bottlerocket.at('kernel.sysctlSettings');
  const lines = Object.entries(sysctls.textMap()).map(([key, value]) => `${key} = ${value}\n`);
  const users = config.get('users').items().flatMap(userOf);
  return {
    os: {
      family: config.get('osFamily').as(family === 'redhat' ? 'rhel' : family),
      users: unlessEmpty(users),
      ntpServers: ntp.as(unlessEmpty(ntp.texts())),
      trustedCa: bundles.as(bundles.items().map(certificatesOf).join('') || undefined),
    },
    kubelet: role === 'etcd' ? {} : bottlerocketKubeletConfig(bottlerocket.get('kubernetes')),
    ...(lines.length > 0 && {
      files: [sysctls.as({ path: SYSCTL_FILE, content: lines.join('') })],
      commands: { before: [`sysctl -p ${SYSCTL_FILE}`] },
    }),
  };
}

/** For a user with no key EKS Anywhere makes one. Slipway has a login of its own, so such a user is not needed. */
function userOf(user: Field): ReturnType<Field['as']>[] {
  const keys = user
    .get('sshAuthorizedKeys')
    .texts()
    .map((key) => key.trim());
  const name = user.get('name').text();
  if (keys.length > 0) return [user.as({ name, sshAuthorizedKeys: keys })];
  user.lose('minor', 'it has no SSH key, and Slipway makes none for it', 'Add a key, or log in with `slipway exec`.');
  return [];
}

function certificatesOf(bundle: Field): string {
  required(bundle.get('name'));
  const text = required(bundle.get('data'));
  if (text === undefined) return '';
  try {
    void new X509Certificate(text);
  } catch {
    bundle.get('data').refuse('is not a certificate in PEM form', 'Write "|", and the whole certificate under it.');
  }
  return `${text.trimEnd()}\n`;
}
