import { iniValue } from '../../guest/ini.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Cloud } from './cloud.ts';
import type { Infrastructure } from './infrastructure.ts';
import type { Credential, Reference, User } from './login.ts';

/** Where the pods see the Secret. */
export const CONFIG_FOLDER = '/etc/config';
export const CLUSTER_KEY = 'cluster-name';

type Section = Readonly<Record<string, string | boolean | undefined>>;

const ini = (sections: Readonly<Record<string, Section>>): string =>
  Object.entries(sections)
    .map(([name, keys]) => {
      const lines = Object.entries(keys).flatMap(([key, value]) =>
        value === undefined ? [] : `${key}=${iniValue(String(value))}\n`,
      );
      return `[${name}]\n${lines.join('')}`;
    })
    .join('\n');

const reference = (key: string, given: Reference): Section =>
  'id' in given ? { [`${key}-id`]: given.id } : { [`${key}-name`]: given.name };

const userOf = (user: User): Section =>
  'id' in user ? { 'user-id': user.id } : { username: user.name, ...reference('user-domain', user.domain) };

function credentialOf(given: Credential, project: string): Section {
  if (given.method === 'password') return { ...userOf(given.user), password: given.secret, 'tenant-id': project };
  const { credential, secret } = given;
  return {
    ...reference('application-credential', credential),
    ...('user' in credential && userOf(credential.user)),
    'application-credential-secret': secret,
  };
}

/** The files of the Secret that the cloud controller and the storage driver read. */
export async function cloudConfigOf(
  cloud: Cloud,
  infrastructure: Infrastructure | undefined,
): Promise<Record<string, string>> {
  const { api, settings, context, marks, signal } = cloud;
  const [{ authUrl, credential, tls, interface: endpointType }, { project, region, roots }] = [
    await api.login(),
    await api.session(signal),
  ];
  const files = {
    ...(tls.ca && { 'ca.crt': tls.ca }),
    ...(tls.client && { 'tls.crt': tls.client.cert, 'tls.key': tls.client.key }),
  };
  const path = (name: string): string | undefined => (name in files ? `${CONFIG_FOLDER}/${name}` : undefined);
  const { home, site } = infrastructure ?? {};
  const provider = settings.loadBalancer?.provider;
  const derived = (): string =>
    ini({
      Global: {
        'auth-url': authUrl,
        region,
        'os-endpoint-type': endpointType,
        ...credentialOf(credential, project.id),
        'ca-file': path('ca.crt'),
        'cert-file': path('tls.crt'),
        'key-file': path('tls.key'),
        'tls-insecure': tls.insecureSkipVerify || undefined,
      },
      LoadBalancer: {
        enabled: 'load-balancer' in roots,
        'subnet-id': home?.subnet.id,
        'floating-network-id': site?.external?.id,
        'lb-provider': provider,
        'lb-method': provider === 'ovn' ? 'SOURCE_IP_PORT' : undefined,
        'create-monitor': true,
        // The nodes' own group lets nothing reach a NodePort.
        'manage-security-groups': home?.network.port_security_enabled !== false,
      },
      BlockStorage: { 'ignore-volume-az': true, 'rescan-on-resize': true },
    });
  const text = settings.cloudConfig ? await context.secret(settings.cloudConfig) : derived();
  return { ...files, 'cloud.conf': text, [CLUSTER_KEY]: marks.unique };
}

export const secretOf = (name: string, files: Readonly<Record<string, string>>): KubeObject => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace: 'kube-system' },
  type: 'Opaque',
  data: Object.fromEntries(Object.entries(files).map(([key, text]) => [key, Buffer.from(text).toString('base64')])),
});
