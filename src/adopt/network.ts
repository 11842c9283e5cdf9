import { X509Certificate } from 'node:crypto';
import { API_PORT } from '../kubeadm/config.ts';
import { canonicalAddress, familyOf, isAddress, isCidr, networkOf, nthAddress } from '../util/cidr.ts';
import type { Found, FoundMachine } from './found.ts';
import { manifestOf } from './manifest.ts';
import type { Reading } from './reading.ts';

/** Only for the spec's sake, where nothing in the cluster names a range. */
const STAND_INS = { ipv4: '10.244.0.0/16', ipv6: 'fd00:10:244::/56' } as const;

const rangesIn = (text: string | undefined): string[] =>
  (text ?? '')
    .split(',')
    .map((range) => range.trim())
    .filter(isCidr)
    .map(networkOf);

export const serviceRangesOf = (plane: Reading): string[] => {
  const ranges = rangesIn(manifestOf(plane, 'kube-apiserver')?.flags['service-cluster-ip-range']);
  // The API server's own default.
  return ranges.length > 0 ? ranges : ['10.0.0.0/24'];
};

export interface Network {
  readonly pods: string[];
  readonly services: string[];
  readonly dnsDomain: string;
  readonly allocatesPodRanges: boolean;
}

export function networkOfCluster({ kubeadm, kubeProxy }: Found, plane: Reading): Network {
  const flags = manifestOf(plane, 'kube-controller-manager')?.flags ?? {};
  const services = serviceRangesOf(plane);
  const named = [flags['cluster-cidr'], kubeadm.networking?.podSubnet, kubeProxy?.clusterCIDR].map(rangesIn);
  return {
    pods: named.find((ranges) => ranges.length > 0) ?? services.map((range) => STAND_INS[familyOf(range)]),
    services,
    dnsDomain: kubeadm.networking?.dnsDomain || 'cluster.local',
    allocatesPodRanges: flags['allocate-node-cidrs'] === 'true',
  };
}

/** Whatever holds the address stays the user's, so it is always `external`. */
export function endpointOf({ kubeadm, machines }: Found): { host: string; port: number; type: 'external' } | undefined {
  const planes = machines.filter(({ role }) => role === 'control-plane');
  const text = kubeadm.controlPlaneEndpoint || (planes.length > 1 ? planes[0]?.addresses[0] : undefined);
  if (!text) return undefined;
  const [, host = text, port = API_PORT] = (isAddress(text) ? null : /^\[?(.+?)\]?(?::(\d+))?$/.exec(text)) ?? [];
  return { host, port: Number(port), type: 'external' };
}

function namesIn({ reading }: FoundMachine): string[] {
  const pem = reading.files.get('apiserver.crt');
  const names = pem ? (new X509Certificate(pem).subjectAltName ?? '') : '';
  return [...names.matchAll(/(?:^|, )(?:DNS|IP Address):([^,]+)/g)].map(([, name = '']) => name);
}

/** The names in the API servers' certificates and kubeadm's settings that would not be there by themselves. */
export function ownNames(found: Found, { services, dnsDomain }: Network): string[] {
  const plain = (name: string): string => (isAddress(name) ? canonicalAddress(name) : name.toLowerCase());
  const planes = found.machines.filter(({ role }) => role === 'control-plane');
  const usual = [
    ...['', '.default', '.default.svc', `.default.svc.${dnsDomain}`].map((suffix) => `kubernetes${suffix}`),
    ...services.slice(0, 1).map((range) => nthAddress(range, 1)),
    'localhost',
    '127.0.0.1',
    endpointOf(found)?.host ?? '',
  ].map(plain);
  const own = planes.flatMap((plane) =>
    namesIn(plane).filter((name) => ![plane.name, plane.addresses[0]].includes(plain(name))),
  );
  const all = new Set([...(found.kubeadm.apiServer?.certSANs ?? []), ...own].map(plain));
  return [...all].filter((name) => !usual.includes(name));
}
