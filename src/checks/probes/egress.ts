import type { Host } from '../../host/host.ts';
import { runScript } from '../../host/script.ts';
import { messageOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { ClusterSpec, SecretRef } from '../../spec/schema.ts';
import { within } from '../../util/deadline.ts';
import { isExempt } from '../no-proxy.ts';
import { type Candidate, error, errorUnlessScripted, unchecked, warning } from '../site.ts';
import { addressOf, type Answer, basic, cannotForward, get, type Proxy, type Way } from './http.ts';

const ANSWER_MS = 5000;
const BUNDLES = 'cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt 2>/dev/null || true';

export interface Egress {
  readonly spec: ClusterSpec;
  readonly noProxy: readonly string[];
  attachment(path: string): string;
  /** Undefined for one that cannot be read, which is reported elsewhere. */
  secret(reference: SecretRef): Promise<string | undefined>;
}

type Mirror = ClusterSpec['registry']['mirrors'][number];
type Login = Pick<Mirror, 'username' | 'password'>;

async function loginOf({ username, password }: Login, egress: Egress): Promise<string | undefined> {
  const [name, word] = await Promise.all([username && egress.secret(username), password && egress.secret(password)]);
  return name === undefined ? undefined : basic(name, word ?? '');
}

const proxyUrlFor = (url: URL, { spec: { proxy }, noProxy }: Egress): string | undefined =>
  isExempt(noProxy, ...addressOf(url))
    ? undefined
    : url.protocol === 'https:'
      ? (proxy?.https ?? proxy?.http)
      : proxy?.http;

async function checkProxy(machine: Candidate, host: Host, url: string, outer: AbortSignal): Promise<Finding[]> {
  const signal = within(outer, ANSWER_MS);
  try {
    (await host.dial(...addressOf(new URL(url)), signal)).on('error', () => undefined).destroy();
    return [];
  } catch (cause) {
    const reason = signal.aborted ? 'no answer in time' : messageOf(cause);
    if (cannotForward(cause)) return [unchecked(machine, 'The proxy', 'its sshd forwards no connections')];
    const fix = "Correct the proxy's address, or let the host reach it.";
    return [error(machine, 'PROXY_UNREACHABLE', `${machine.name} cannot reach the proxy ${url}.`, fix, reason)];
  }
}

/** Logs in as a container runtime does: asks, and then answers the registry's challenge. */
async function logIn(mirror: URL, login: string | undefined, wayTo: (url: URL) => Way): Promise<Answer> {
  const first = await get(new URL('/v2/', mirror), undefined, wayTo(mirror));
  if (first.kind !== 'status' || first.status !== 401) return first;
  const realm = /^Bearer\b.*\brealm="([^"]+)"/i.exec(first.challenge)?.[1];
  if (!realm || !URL.canParse(realm)) return login ? get(new URL('/v2/', mirror), login, wayTo(mirror)) : first;
  // Whether anonymous tokens suffice depends on the image.
  if (!login) return { ...first, status: 200 };
  const tokens = new URL(realm);
  if (tokens.protocol !== 'https:' && mirror.protocol === 'https:') {
    return { kind: 'failed', reason: `it asks for the password without TLS, at ${tokens.origin}` };
  }
  const service = /\bservice="([^"]+)"/i.exec(first.challenge)?.[1];
  if (service) tokens.searchParams.set('service', service);
  return get(tokens, login, wayTo(tokens));
}

async function checkMirror(
  machine: Candidate,
  host: Host,
  mirror: Mirror,
  egress: Egress,
  outer: AbortSignal,
): Promise<Finding[]> {
  const { name } = machine;
  const url = new URL(mirror.url);
  const login = await loginOf(mirror, egress);
  const proxyLogin = await loginOf(egress.spec.proxy ?? {}, egress);
  const authorities = mirror.caFile ? [egress.attachment(mirror.caFile)] : mirror.ca ? [mirror.ca] : [];
  const attempt = (direct: boolean): Promise<Answer> => {
    const signal = within(outer, ANSWER_MS);
    return logIn(url, login, (target) => {
      const through = direct ? undefined : proxyUrlFor(target, egress);
      const proxy: Proxy | undefined = through ? { url: new URL(through), authorization: proxyLogin } : undefined;
      return { host, proxy, signal, trust: { authorities, verify: !mirror.insecureSkipVerify } };
    });
  };
  let answer = await attempt(false);
  if (answer.kind === 'untrusted') {
    // containerd trusts what its host trusts, not what this computer does.
    const signal = within(outer, ANSWER_MS);
    authorities.push(await runScript(host, { purpose: 'list its certificate authorities', text: BUNDLES }, signal));
    answer = await attempt(false);
  }

  const about = `the mirror ${mirror.url}`;
  if (answer.kind === 'untrusted') {
    const installs = machine.group.files.some(({ path }) => /^\/etc\/(ssl|pki)\//.test(path));
    const fix = "Set the mirror's caFile to the CA that signed it, and use a name that the certificate holds.";
    const message = `${name} does not trust the certificate of ${about}.`;
    return [
      (installs ? warning : errorUnlessScripted(machine))(
        machine,
        'MIRROR_UNTRUSTED',
        message,
        fix,
        `x509: ${answer.reason}`,
      ),
    ];
  }
  if (answer.kind === 'status' && answer.status < 400) return [];
  const seen =
    'reason' in answer
      ? answer.reason
      : `HTTP ${answer.status}${answer.kind === 'proxy-status' ? ' from the proxy' : ''}`;
  if (answer.kind === 'status' && [401, 403].includes(answer.status)) {
    if (mirror.username && !login) return [];
    const message = `${name} reaches ${about}, which ${login ? 'refuses the user name and password' : 'wants a login'}.`;
    return [
      error(
        machine,
        'MIRROR_LOGIN_REFUSED',
        message,
        "Set the mirror's username and password to ones that it accepts.",
        seen,
      ),
    ];
  }
  if (answer.kind === 'proxy-status' && [401, 407].includes(answer.status)) {
    const message = `The proxy ${proxyLogin ? 'refuses the user name and password of' : 'wants a login from'} ${name}.`;
    return [
      error(
        machine,
        'PROXY_LOGIN_REFUSED',
        message,
        'Set proxy.username and proxy.password to ones that it accepts.',
        seen,
      ),
    ];
  }
  if (answer.kind === 'status' && answer.status === 404) {
    // A mirror under a path need not answer at the root.
    if (url.pathname !== '/') return [];
  } else if (answer.kind !== 'status' && proxyUrlFor(url, egress) && (await attempt(true)).kind !== 'failed') {
    const message = `${name} reaches ${about} directly, but would go through the proxy, which does not.`;
    return [error(machine, 'NO_PROXY_MISSING', message, `Add ${url.hostname} to proxy.noProxy.`, seen)];
  }
  return [
    error(
      machine,
      'MIRROR_UNREACHABLE',
      `${name} gets no registry's answer from ${about}.`,
      'Start the mirror, or correct its URL.',
      seen,
    ),
  ];
}

/** Tries the proxy and each registry mirror over the host's own network. */
export async function probeEgress(
  machine: Candidate,
  host: Host,
  egress: Egress,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { proxy, registry } = egress.spec;
  const urls = [...new Set([proxy?.http, proxy?.https])].filter((url) => url !== undefined);
  const proxies = (await Promise.all(urls.map((url) => checkProxy(machine, host, url, signal)))).flat();
  const mirrors = [...new Map(registry.mirrors.map((mirror) => [mirror.url, mirror])).values()].filter(
    ({ url }) => proxies.length === 0 || !proxyUrlFor(new URL(url), egress),
  );
  const found = await Promise.all(
    mirrors.map((mirror) =>
      checkMirror(machine, host, mirror, egress, signal).catch((cause: unknown) => [
        unchecked(machine, `The mirror ${mirror.url}`, messageOf(cause).replace(/\.$/, '')),
      ]),
    ),
  );
  return [...proxies, ...found.flat()];
}
