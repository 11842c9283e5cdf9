import type { ApiContainerStatus } from '../snapshot.ts';
import type { Code } from './codes.ts';
import { type Fault, quote, stack } from './fault.ts';
import { containerIn, type Patient, podFault } from './pod-fault.ts';

type Reading = readonly [pattern: RegExp, code: Code, says: (registry: string) => string, fix: string];

const READINGS: readonly Reading[] = [
  [
    /x509|tls: |HTTP response to HTTPS/,
    'REGISTRY_UNTRUSTED',
    (registry) => `the node's runtime does not trust the certificate of ${registry}`,
    "Give containerd the registry's CA, for that exact host and port, on every node.",
  ],
  [
    /\b40[13]\b(?![.:\w-]*\/)|unauthorized|authorization failed|access denied|no basic auth|insufficient_scope|forbidden/i,
    'REGISTRY_LOGIN_REFUSED',
    (registry) => `${registry} refuses the login, or got none`,
    'Give the pod an imagePullSecret, or containerd the credentials for that exact host and port. Some registries say this of a wrong name too.',
  ],
  [
    /dial tcp|no such host|lookup |i\/o timeout|proxyconnect|connection re|deadline exceeded|Service Unavailable|Bad Gateway/,
    'REGISTRY_UNREACHABLE',
    (registry) => `the node cannot reach ${registry}`,
    "Check the image's name, and the node's DNS, proxy and route to the registry; or load the image on the nodes.",
  ],
  [
    /no match for platform|not found|manifest unknown|\b404\b/i,
    'IMAGE_NOT_FOUND',
    (registry) => `${registry} has no such image, tag or platform`,
    'Correct the name and tag, or push the image.',
  ],
  [
    /not present with pull policy of Never/,
    'IMAGE_NOT_FOUND',
    () => 'it is not on the node, and its pull policy is Never',
    'Correct the name, load the image on the nodes, or change imagePullPolicy.',
  ],
];

export const isImageTrouble = (reason: string | undefined): boolean => /Image|RegistryUnavailable/.test(reason ?? '');

const registryOf = (image: string): string => /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? 'docker.io';

export function imageFault(sick: Patient, { name: container, state }: ApiContainerStatus): Fault {
  const { view, pod, name, home, node } = sick;
  const image = containerIn(pod, container)?.image ?? '';
  const { reason, message } = state?.waiting ?? {};
  if (reason === 'InvalidImageName') {
    return podFault(sick, 'IMAGE_NAME_INVALID', {
      summary: `The container ${container} of ${name} has the image "${image}", which is no valid name.`,
      evidence: [quote('container', message)],
      fix: `Set the image on ${home}. An empty name or tag usually comes from a chart value that is not set.`,
    });
  }
  // While it backs off, the container's own message may not say why.
  const events = view
    .warnings('Pod', pod.metadata)
    .filter((event) => event.message?.startsWith('Failed to pull image'));
  const said =
    (reason === 'ImagePullBackOff' && events.find((event) => event.message?.includes(image))?.message) ||
    message ||
    reason ||
    '';
  const [, code = 'IMAGE_PULL_FAILED', says, fix] =
    READINGS.find(([pattern]) => pattern.test(said.replaceAll(image, ''))) ?? [];
  return podFault(sick, code, {
    summary: (where) => `${name} cannot pull ${image} on ${where}${says ? `: ${says(registryOf(image))}` : ''}.`,
    group: image,
    confidence: says ? 'high' : 'medium',
    evidence: [quote('event', said)],
    fix: fix ?? `Check the image of ${home}, and that the node's runtime can pull it.`,
    needs: [...(code === 'REGISTRY_UNREACHABLE' ? [`resolver/${node}` as const] : []), ...(says ? [] : stack(node))],
    compare: code === 'REGISTRY_UNTRUSTED' && view.podsOf(sick.owner).some(({ status }) => status?.phase === 'Running'),
  });
}
