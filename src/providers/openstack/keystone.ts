import type { ApiClient, Reply } from '../../guest/http.ts';
import { didYouMean } from '../../util/suggest.ts';
import { quoted } from '../../util/text.ts';
import type { Credential, Login } from './login.ts';
import { failure } from './names.ts';
import type { Service } from './resources.ts';

export interface Session {
  readonly token: string;
  readonly project: { readonly id: string; readonly name: string };
  readonly region: string;
  /** The URL below which each service's collections are. */
  readonly roots: Partial<Record<Service, string>>;
}

interface Endpoint {
  readonly interface: string;
  readonly region_id?: string | null;
  readonly region?: string | null;
  readonly url: string;
}

interface Token {
  readonly project?: Session['project'];
  readonly catalog?: readonly { readonly type: string; readonly endpoints: readonly Endpoint[] }[];
}

const withVersion = (url: string, version: string): string => `${url.replace(/\/v2(\.\d+)?$/, '')}/${version}`;

/** A catalog may give a service's address with no version, and leave the choice to the client. */
const isVersioned = (url: string): boolean => /[^/]\/v\d[\d.]*(\/[^/]+)?$/.test(url);

/** Before Yoga, Cinder needs the project in the path. */
const cinderRoot = (url: string, project: string): string =>
  isVersioned(url) ? url.replace(/\/v[12](?=\/|$)/, '/v3') : `${url}/v3/${project}`;

/** For each service, its types in a catalog, and its root given the catalog's URL. */
const SERVICES: Record<Service, [types: string[], root: (url: string, project: string) => string]> = {
  // Under /v2, Nova ignores the microversion, and so knows no tags.
  compute: [['compute'], (url) => (isVersioned(url) ? url.replace(/\/v2(?=\/|$)/, '/v2.1') : `${url}/v2.1`)],
  network: [['network'], (url) => withVersion(url, 'v2.0')],
  image: [['image'], (url) => withVersion(url, 'v2')],
  'load-balancer': [['load-balancer'], (url) => `${withVersion(url, 'v2.0')}/lbaas`],
  'block-storage': [['volumev3', 'block-storage', 'volume', 'block-store'], cinderRoot],
};

/** Every service words its errors in a way of its own. */
export function reasonOf(reply: Reply): string {
  try {
    const body = JSON.parse(reply.text) as Record<string, unknown>;
    const inner = [body, ...Object.values(body)].find((each) => typeof each === 'object' && each && 'message' in each);
    return String((inner as { message: unknown } | undefined)?.message ?? body.faultstring ?? '');
  } catch {
    return reply.text.replace(/<[^<>]*>/g, ' ');
  }
}

function requestOf(credential: Credential): object {
  const methods = [credential.method];
  if (credential.method === 'password') {
    const { user, secret, project } = credential;
    return { identity: { methods, password: { user: { ...user, password: secret } } }, scope: { project } };
  }
  return { identity: { methods, application_credential: { ...credential.credential, secret: credential.secret } } };
}

function describe(credential: Credential): string {
  const word = (reference: { id: string } | { name: string }): string =>
    quoted('id' in reference ? reference.id : reference.name);
  if (credential.method !== 'password') return `the application credential ${word(credential.credential)}`;
  const { user, project } = credential;
  return `the user ${word(user)}${'domain' in user ? ` of the domain ${word(user.domain)}` : ''} to the project ${word(project)}`;
}

function rootsIn({ catalog = [] }: Token, project: string, login: Login): Pick<Session, 'region' | 'roots'> {
  const regionOf = (endpoint: Endpoint): string => endpoint.region_id ?? endpoint.region ?? '';
  const endpointsOf = (type: string): Endpoint[] =>
    catalog
      .flatMap((entry) => (entry.type === type ? entry.endpoints : []))
      .filter((endpoint) => endpoint.interface === login.interface);
  const regions = [...new Set(endpointsOf('compute').map(regionOf))];
  const region = login.region ?? (regions.length === 1 ? regions[0] : undefined);
  if (region === undefined || !regions.includes(region)) {
    const choices = regions.map(quoted).join(', ');
    if (regions.length === 0) {
      const message = `Keystone's catalog has no compute service with the interface ${quoted(login.interface)}.`;
      throw failure('SERVICE_MISSING', message, 'Check `openstack catalog list`, and interface or OS_INTERFACE.');
    }
    throw failure(
      'REGION_NOT_FOUND',
      region ? `The cloud has no region ${quoted(region)}.` : 'The cloud has several regions, and none is chosen.',
      `${didYouMean(region ?? '', regions)}Set provider.openstack.region to one of ${choices}.`,
    );
  }
  const roots = Object.entries(SERVICES).flatMap(([service, [types, root]]) => {
    const [override] = types.flatMap((type) => login.overrides[type.replaceAll('-', '_')] ?? []);
    const url =
      override?.replaceAll('%(project_id)s', project).replaceAll('{region_name}', region) ??
      types.flatMap(endpointsOf).find((endpoint) => regionOf(endpoint) === region)?.url;
    return url ? [[service, root(url.replace(/\/+$/, ''), project)]] : [];
  });
  return { region, roots: Object.fromEntries(roots) };
}

export async function logIn(client: ApiClient, login: Login, signal: AbortSignal): Promise<Session> {
  const { authUrl, credential } = login;
  const json = { auth: requestOf(credential) };
  const reply = await client.send({ url: `${authUrl}/auth/tokens`, method: 'POST', json, repeatable: true }, signal);
  const token = reply.header('x-subject-token');
  if (!reply.ok || !token) {
    // Keystone answers 404 for an application credential that it does not know.
    const isDenied = reply.status === 401 || (reply.status === 404 && /credential/i.test(reasonOf(reply)));
    const fix = isDenied
      ? 'Check the secret, the domain and the project. `openstack token issue` tries the same login.'
      : `Check that ${authUrl} is the URL of Keystone, and that it is well.`;
    // A complaint about the request's form may quote the request.
    const reason = reply.status === 400 ? undefined : reasonOf(reply).replaceAll(credential.secret, '...');
    throw client.refusal(reply, `log in ${describe(credential)}`, reason, {
      fix,
      ...(isDenied && { code: 'PROVIDER_LOGIN_REFUSED' }),
    });
  }
  const body = reply.json<{ token?: Token }>().token ?? {};
  const { project } = body;
  if (
    !project ||
    (login.project && credential.method !== 'password' && ![project.id, project.name].includes(login.project))
  ) {
    throw failure(
      'PROJECT_MISMATCH',
      `The login is for ${project ? `the project ${quoted(project.name)}` : 'no project'}, and not the one that is asked for.`,
      'Correct provider.openstack.project, or use a credential of that project.',
    );
  }
  return { token, project, ...rootsIn(body, project.id, login) };
}
