import type { NodeSettings } from './settings.ts';

type ProxyInputs = Pick<NodeSettings, 'spec' | 'peers' | 'endpoint'>;

/** Everything that is reached directly. A listed range does not cover Service names, so those are listed as well. */
export function noProxyList({ spec, peers, endpoint }: ProxyInputs): string[] {
  const { pods, services, dnsDomain } = spec.network;
  const internal = ['localhost', '127.0.0.1', '::1', '.svc', `.${dnsDomain}`, endpoint.host];
  return [...new Set([...internal, ...pods, ...services, ...peers, ...(spec.proxy?.noProxy ?? [])])];
}

/** The proxy variables of a machine's programs, in both letter cases. They may hold a password. */
export async function proxyEnvironment(
  settings: ProxyInputs & Pick<NodeSettings, 'secret'>,
): Promise<Record<string, string>> {
  const { proxy } = settings.spec;
  if (!proxy) return {};
  const username = proxy.username && (await settings.secret(proxy.username));
  const password = proxy.password && (await settings.secret(proxy.password));
  const withLogin = (text: string): string => {
    const url = new URL(text);
    if (username) url.username = encodeURIComponent(username);
    if (password) url.password = encodeURIComponent(password);
    return url.href;
  };
  const https = proxy.https ?? proxy.http;
  const variables: Record<string, string> = {
    ...(proxy.http && { HTTP_PROXY: withLogin(proxy.http) }),
    ...(https && { HTTPS_PROXY: withLogin(https) }),
    NO_PROXY: noProxyList(settings).join(','),
  };
  const lowerCase = Object.entries(variables).map(([name, value]) => [name.toLowerCase(), value] as const);
  return { ...variables, ...Object.fromEntries(lowerCase) };
}
