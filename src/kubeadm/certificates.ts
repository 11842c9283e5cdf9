import { X509Certificate } from 'node:crypto';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import type { Role } from '../model/results.ts';
import type { KeyPair, Pki } from '../state/record.ts';
import { readAsset } from '../util/assets.ts';
import { PKI } from './config.ts';
import { certificatesIn } from './pki.ts';

// The certificates of a kubeadm cluster: where they are, and what a machine holds of them.

export const CERTIFICATE_FUNCTIONS = readAsset('kubeadm/certificates.sh');
const KUBELET_PKI = '/var/lib/kubelet/pki';

export type AuthorityName = 'ca' | 'etcd-ca' | 'front-proxy-ca';

export const authoritiesOf = ({ ca, etcdCa, frontProxyCa }: Pki): Record<AuthorityName, KeyPair> => ({
  ca,
  'etcd-ca': etcdCa,
  'front-proxy-ca': frontProxyCa,
});

export interface Slot {
  /** As `kubeadm certs check-expiration` calls it. */
  readonly name: string;
  readonly path: string;
  /** `pair`: a .crt beside its .key. `rotated`: the link to a file with both, which the kubelet renews by itself. */
  readonly form: 'authority' | 'pair' | 'kubeconfig' | 'rotated';
  readonly authority: AuthorityName;
  readonly roles: readonly Role[];
}

const PLANES: readonly Role[] = ['control-plane'];
const SERVERS: readonly Role[] = ['control-plane', 'etcd'];
const NODES: readonly Role[] = ['control-plane', 'worker'];

const inPki = (file: string, authority: AuthorityName, roles: readonly Role[]): Slot => {
  const name = file.replace('/', '-');
  return { name, path: `${PKI}/${file}.crt`, form: name === authority ? 'authority' : 'pair', authority, roles };
};
const ofCa = (name: string, path: string, form: Slot['form'], roles: readonly Role[]): Slot => ({
  name,
  path,
  form,
  authority: 'ca',
  roles,
});
const kubeconfig = (name: string, roles: readonly Role[]): Slot =>
  ofCa(`${name}.conf`, `/etc/kubernetes/${name}.conf`, 'kubeconfig', roles);

const SLOTS: readonly Slot[] = [
  inPki('ca', 'ca', NODES),
  inPki('etcd/ca', 'etcd-ca', SERVERS),
  inPki('front-proxy-ca', 'front-proxy-ca', PLANES),
  inPki('apiserver', 'ca', PLANES),
  inPki('apiserver-kubelet-client', 'ca', PLANES),
  inPki('apiserver-etcd-client', 'etcd-ca', PLANES),
  inPki('front-proxy-client', 'front-proxy-ca', PLANES),
  ...['server', 'peer', 'healthcheck-client'].map((name) => inPki(`etcd/${name}`, 'etcd-ca', SERVERS)),
  ...['admin', 'super-admin', 'controller-manager', 'scheduler'].map((name) => kubeconfig(name, PLANES)),
  kubeconfig('kubelet', NODES),
  ofCa('kubelet-client', `${KUBELET_PKI}/kubelet-client-current.pem`, 'rotated', NODES),
  ofCa('kubelet-serving', `${KUBELET_PKI}/kubelet-server-current.pem`, 'rotated', NODES),
  ofCa('kubelet-serving', `${KUBELET_PKI}/kubelet.crt`, 'pair', NODES),
];

export interface Found extends Slot {
  /** The certificate, and any that follow it in its file. Empty if the file holds none that can be read. */
  readonly chain: readonly X509Certificate[];
}

export interface Holdings {
  /** The machine's time, in milliseconds. */
  readonly clock: number;
  readonly found: readonly Found[];
}

function chainIn(base64: string): X509Certificate[] {
  try {
    return certificatesIn(Buffer.from(base64, 'base64').toString()).map((pem) => new X509Certificate(pem));
  } catch {
    return [];
  }
}

export function parseHoldings(text: string): Holdings {
  const all = parseReport(text);
  const found = SLOTS.flatMap((slot): Found[] => {
    const [only, ...others] = all(slot.path);
    // In a kubeconfig with several users, which key goes with which certificate cannot be told from its lines.
    return only === undefined ? [] : [{ ...slot, chain: others.length > 0 ? [] : chainIn(only) }];
  });
  return {
    clock: Number(all('clock')[0]) * 1000,
    // A kubelet that gets its serving certificate from the cluster leaves the one that it made itself lying about.
    found: found.filter((each) => found.find(({ name }) => name === each.name) === each),
  };
}

export const reportLines = (role: Role): string[] => [
  'echo "clock=$(date +%s)"',
  ...SLOTS.filter(({ roles }) => roles.includes(role)).map(
    ({ form, path }) => `${form === 'kubeconfig' ? 'report_kubeconfig' : 'report_file'} ${quote(path)}`,
  ),
];

/** Needs no API, and no private key leaves the machine. */
export async function readHoldings(host: Host, role: Role, signal: AbortSignal): Promise<Holdings> {
  const text = [CERTIFICATE_FUNCTIONS, ...reportLines(role)].join('\n');
  return parseHoldings(await runScript(host, { purpose: 'list its certificates', text }, signal));
}

const isKubelets = ({ name }: Slot): boolean => name.startsWith('kubelet');

/** A kubelet with no certificate from the cluster makes its own, under an authority that it names after the second. */
export const isSelfMade = ({ path, chain: [leaf] }: Found): boolean =>
  path === `${KUBELET_PKI}/kubelet.crt` && /^CN=\S+-ca@\d+$/.test(leaf?.issuer ?? '');

/**
 * Why Slipway must not sign a successor, if it must not. A worker has no authority's key, and is not to get another's
 * identity by putting that certificate in place of its own.
 */
export function objectionToRenewing(found: Found, machine: string, pki: Pki): string | undefined {
  const [leaf] = found.chain;
  if (!leaf) return 'it does not hold exactly one certificate that can be read';
  if (isSelfMade(found)) return undefined;
  const issuers = certificatesIn(authoritiesOf(pki)[found.authority].certificate).map(
    (pem) => new X509Certificate(pem),
  );
  if (!issuers.some(({ publicKey }) => leaf.verify(publicKey)))
    return `the cluster's ${found.authority} did not sign it`;
  if (leaf.ca) return 'it is an authority';
  const own = `O=system:nodes\nCN=system:node:${machine}`;
  return isKubelets(found) && leaf.subject !== own
    ? `it is for ${leaf.subject.replaceAll('\n', ', ')}, not for this node`
    : undefined;
}
