import * as x509 from '@peculiar/x509';
import type { KubeClient } from '../kube/client.ts';
import type { Condition, Named } from '../kube/objects.ts';
import { Batches } from '../util/batches.ts';
import { canonicalAddress, isAddress } from '../util/cidr.ts';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const SIGNER = 'kubernetes.io/kubelet-serving';
const USAGES = new Set(['digital signature', 'key encipherment', 'server auth']);

export interface SigningRequest extends Named {
  readonly spec: {
    readonly request: string;
    readonly username?: string;
    readonly groups?: readonly string[];
    readonly usages?: readonly string[];
  };
  readonly status?: { readonly conditions?: readonly Condition[]; readonly certificate?: string };
}

export interface KnownMachine {
  readonly name: string;
  readonly addresses: readonly string[];
  /** Further names and addresses that its provider gives it. */
  readonly aliases?: readonly string[];
}

const parse = ({ request }: SigningRequest['spec']): x509.Pkcs10CertificateRequest =>
  new x509.Pkcs10CertificateRequest(Buffer.from(request, 'base64').toString());

const namesIn = (request: x509.Pkcs10CertificateRequest): x509.JsonGeneralName[] =>
  request
    .getExtensions('2.5.29.17')
    .flatMap(({ rawData }) => new x509.SubjectAlternativeNameExtension(rawData).names.toJSON());

/** Why a kubelet's request for a serving certificate must not be approved for this machine, if it must not. */
export function objectionTo({ spec }: SigningRequest, machine: KnownMachine): string | undefined {
  const user = `system:node:${machine.name}`;
  if (spec.username !== user || !spec.groups?.includes('system:nodes')) return `it was made by ${spec.username}`;
  const usage = spec.usages?.find((name) => !USAGES.has(name));
  if (usage) return `it asks for the usage "${usage}"`;
  const request = parse(spec);
  const field = (name: string): string => request.subjectName.getField(name).join('\n');
  if (field('CN') !== user || field('O') !== 'system:nodes') return `its subject is ${request.subject}`;
  const names = namesIn(request);
  if (names.length === 0) return 'it names no address';
  const { aliases = [] } = machine;
  const addresses = [...machine.addresses, ...aliases.filter(isAddress)].map(canonicalAddress);
  const foreign = names.find(({ type, value }) =>
    type === 'dns'
      ? value !== machine.name && !aliases.includes(value)
      : !(type === 'ip' && isAddress(value) && addresses.includes(canonicalAddress(value))),
  );
  return foreign && `it names ${foreign.value}, which is not this machine's`;
}

export const listServingRequests = (api: KubeClient, signal: AbortSignal): Promise<SigningRequest[]> =>
  api.list(`${REQUESTS}?fieldSelector=spec.signerName%3D${encodeURIComponent(SIGNER)}`, signal);

export const isPending = (request: SigningRequest): boolean => !request.status?.conditions?.length;

export const requesterOf = (request: SigningRequest): string =>
  request.spec.username?.replace(/^system:node:/, '') ?? '';

/** The API cannot select by requester, so machines that ask together share a listing. */
const listings = new WeakMap<KubeClient, Batches<void, SigningRequest[]>>();

export async function servingRequestsOf(api: KubeClient, name: string, signal: AbortSignal): Promise<SigningRequest[]> {
  const batches =
    listings.get(api) ??
    new Batches<void, SigningRequest[]>(
      (_, own) => listServingRequests(api, own),
      ({ length }) => length,
    );
  listings.set(api, batches);
  return (await batches.join(undefined, signal)).filter((request) => requesterOf(request) === name);
}

/**
 * The nodes whose kubelet waits for a certificate. One that has just been issued one, and asks again only because a cloud
 * controller has since given its Node other addresses, serves meanwhile; the control planes' timer approves that request.
 */
export function awaitingCertificate(requests: readonly SigningRequest[], hasCloudController: boolean): Set<string> {
  const namesOf = ({ spec }: SigningRequest): string => JSON.stringify(namesIn(parse(spec)));
  const isRenamed = (request: SigningRequest): boolean => {
    const issued = requests.filter((other) => other.status?.certificate && requesterOf(other) === requesterOf(request));
    return issued.length > 0 && issued.every((other) => namesOf(other) !== namesOf(request));
  };
  return new Set(
    requests.filter((each) => isPending(each) && !(hasCloudController && isRenamed(each))).map(requesterOf),
  );
}

export async function approve(api: KubeClient, request: SigningRequest, signal: AbortSignal): Promise<void> {
  const approved = { type: 'Approved', status: 'True', reason: 'SlipwayApproved', message: 'Matches the machine.' };
  // The version ties the approval to the very request that was checked.
  const patch = { metadata: { resourceVersion: request.metadata.resourceVersion }, status: { conditions: [approved] } };
  await api.patch(`${REQUESTS}/${encodeURIComponent(request.metadata.name)}/approval`, patch, 'merge', signal);
}

/** A later machine of the same name must not be judged by these. */
export async function deleteServingRequests(
  api: KubeClient,
  name: string,
  signal: AbortSignal,
  chosen: (request: SigningRequest) => boolean = () => true,
): Promise<void> {
  for (const request of await servingRequestsOf(api, name, signal)) {
    if (chosen(request)) await api.delete(`${REQUESTS}/${encodeURIComponent(request.metadata.name)}`, signal);
  }
}
