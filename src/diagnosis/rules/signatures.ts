import { API, type Part } from './fault.ts';
import type { View } from './view.ts';
import { keyOf } from './words.ts';

/** What an error message means, whichever program wrote it. */
export interface Reading {
  readonly fix: string;
  /** The program's own settings are at fault, so nothing else that is broken explains it. */
  readonly own?: boolean;
}

const READINGS: readonly (readonly [RegExp, Reading])[] = [
  [
    /unknown (shorthand )?flag|flag provided but not defined|unrecognized (option|argument|feature gate)|invalid argument .* for|invalid value .* for (flag|-)|unknown (admission )?plugin|is not a valid mode/i,
    { fix: 'Remove or correct the argument that the error names.', own: true },
  ],
  [
    /yaml: |toml: |(cannot|failed to|error) (unmarshal|pars|decod)|Error during parsing|invalid configuration|failed to (load|validate) .*config|strict decoding|syntax error/i,
    { fix: 'Correct the configuration that the error names.', own: true },
  ],
  [
    /private key does not match|failed to find any PEM|data does not contain any valid|malformed certificate/i,
    { fix: 'Restore the certificate and key that the error names, or issue them again.', own: true },
  ],
  [/exec format error/i, { fix: "Use a program or image that is built for the node's architecture.", own: true }],
  [/executable file not found|: not found$/i, { fix: 'Correct the command, or use an image that has it.', own: true }],
  [/certificate has expired or is not yet valid/i, { fix: "Renew the certificate, or correct the machine's clock." }],
  [/unknown authority|bad certificate/i, { fix: 'Give both sides certificates of the CA that the other trusts.' }],
  [/certificate is (valid for|not valid for)/i, { fix: 'Issue the certificate again with the name that is dialled.' }],
  [
    /is forbidden: User|cannot (list|get|watch|create|update) resource/,
    { fix: 'Restore the RBAC role and binding that give this right.' },
  ],
  [/Unauthorized|provide credentials/, { fix: 'Renew its credentials: the server does not accept them.' }],
  [/address already in use/i, { fix: 'Stop whatever holds that port, or use another port.' }],
  [/inotify/i, { fix: 'Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches on the host.' }],
  [/no space left on device/i, { fix: 'Free or enlarge the filesystem that it writes to.' }],
  [/too many open files/i, { fix: 'Raise its limit of open files, and the inotify limits of the host.' }],
  [/read-only file system/i, { fix: 'Give it a writable filesystem at that path.' }],
  [/no such file or directory/i, { fix: 'Restore the file that the error names, or correct the path.' }],
  [
    /permission denied|operation not permitted/i,
    { fix: "Correct the file's owner and mode, or the rights that it runs with." },
  ],
  [/proxyconnect/i, { fix: 'Repair the HTTP proxy, or add the address to NO_PROXY.' }],
  [
    /no such host|server misbehaving|bad address|ENOTFOUND|could not resolve/i,
    { fix: 'Correct the name, or the name server that is asked for it.' },
  ],
  [
    /connection refused|no route to host|i\/o timeout|network is unreachable/i,
    { fix: 'Correct the address that it dials, or bring back what should answer there.' },
  ],
];

export const read = (text: string | undefined): Reading | undefined =>
  READINGS.find(([pattern]) => pattern.test(text ?? ''))?.[1];

const LOOKUP = /lookup \S+|no such host|bad address|EAI_AGAIN|ENOTFOUND|name resolution|resolve host|UnknownHost/i;
const NO_ANSWER = /time(d )?out|deadline exceeded|no route to host|unreachable|ETIMEDOUT/i;
const CONNECTION = /refused|connect|dial |unavailable/i;

/** What a pod's error says that the pod could not reach. */
export function partsDialled(
  view: View,
  text: string | undefined,
  namespace: string | undefined,
  node: string,
): Part[] {
  if (!text || !(LOOKUP.test(text) || NO_ANSWER.test(text) || CONNECTION.test(text))) return [];
  const words = text.slice(0, 1000).match(/[a-z0-9][a-z0-9.-]*/g) ?? [];
  const services = words.flatMap((word) => {
    const [name, own = namespace] = word.split('.');
    return view.serviceAt.get(word) ?? view.services.get(`${own}/${name}`) ?? [];
  });
  const keys = services.map(({ metadata }) => keyOf(metadata));
  const parts: Part[] = keys.flatMap((key) => [`service/${key}`, `target/${key}`] as const);
  if (LOOKUP.test(text)) parts.unshift(`lookups/${node}`, 'dns', 'service/kube-system/kube-dns', `resolver/${node}`);
  if (keys.includes('default/kubernetes') || text.includes(':6443')) parts.push(...API, `uplink/${node}`);
  if (keys.length > 0) parts.push(`proxy/${node}`);
  if (NO_ANSWER.test(text) || LOOKUP.test(text)) {
    parts.push(
      `traffic/${node}`,
      `policy/${namespace}`,
      ...services.map(({ metadata }) => `policy/${metadata.namespace}` as const),
      `filter/${node}`,
    );
  }
  return parts;
}
