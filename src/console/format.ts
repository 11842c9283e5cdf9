import type { Subject } from '../server/api-types.ts';

export function duration(ms: number): string {
  if (ms < 9950) return `${(Math.max(ms, 0) / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const moment = (time: string | number): string =>
  new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export const capital = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

const SPELLINGS = new Map([
  ['etcd', 'etcd'],
  ['gitops', 'GitOps'],
  ['addons', 'Add-ons'],
  ['vApp', 'vApp'],
  ['vdc', 'VDC'],
  ['certSANs', 'Certificate SANs'],
]);

/** `not-ready` and `keyFile` as "Not ready" and "Key file". Abbreviations keep their case. */
export const words = (name: string): string =>
  SPELLINGS.get(name) ??
  capital(
    name
      .replaceAll('-', ' ')
      .replace(/([a-z])([A-Z])/g, '$1 $2')
      .replace(/([MG])i B/, '$1iB')
      .replace(/ [A-Z](?!iB)[a-z]+/g, (word) => word.toLowerCase())
      .replace(
        /\b(api|bmc|ca|cpu|csi|dns|https?|id|ip|mtu|nfs|oidc|os|ssh|url)(s?)\b/g,
        (_, short: string, plural: string) => short.toUpperCase() + plural,
      ),
  );

export const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;

export const subjectText = ({ kind, name, namespace }: Subject): string =>
  kind === 'Etcd' && !namespace ? name : `${kind} ${namespace ? `${namespace}/` : ''}${name}`;

/** By the word of `slipway init --provider`: the key in a spec, and the name to show. */
export const PROVIDERS: Readonly<Record<string, { readonly key: string; readonly title: string }>> = {
  local: { key: 'local', title: 'Local containers' },
  ssh: { key: 'ssh', title: 'Existing hosts' },
  vsphere: { key: 'vsphere', title: 'vSphere' },
  'cloud-director': { key: 'cloudDirector', title: 'Cloud Director' },
  metal: { key: 'metal', title: 'Bare metal' },
  openstack: { key: 'openstack', title: 'OpenStack' },
  azure: { key: 'azure', title: 'Azure' },
};

export const providerTitle = (name: string): string =>
  (PROVIDERS[name] ?? Object.values(PROVIDERS).find(({ key }) => key === name))?.title ?? name;
