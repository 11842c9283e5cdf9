import { REGISTRIES, texts } from '../../template/kubeone/types.ts';
import { conform } from '../conform.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { firstOf, type Project, secretInCredentials, secretInManifest } from './project.ts';
import { readSecretYaml } from './read.ts';

const urlOf = (address: string, scheme = 'https'): string =>
  address.includes('://') ? address : `${scheme}://${address}`;

/** The logins that the credentials file has for registries, which replace the manifest's. */
function storedLogins({ input, credentials }: Project): Map<string, Field> {
  const field = credentials.get('registriesAuth');
  if (!field.filled) return new Map();
  const root = readSecretYaml(input, `registriesAuth in ${field.location.file}`, field.peek() ?? '');
  conform(root, {
    ...texts('apiVersion kind sandboxImage'),
    deviceOwnershipFromSecurityContext: 'boolean',
    registries: REGISTRIES,
  });
  if (
    root.get('apiVersion').peek() !== 'kubeone.k8c.io/v1beta2' ||
    root.get('kind').peek() !== 'ContainerRuntimeContainerd'
  ) {
    field.refuse(
      'is not of the one supported kind',
      'Begin it with apiVersion: kubeone.k8c.io/v1beta2 and kind: ContainerRuntimeContainerd.',
    );
  }
  return new Map(
    root
      .get('registries')
      .entries()
      .map(([name, registry]) => [name, registry.get('auth')]),
  );
}

function loginOf(project: Project, own: Field, stored: Field | undefined): Record<string, Draft> {
  if (stored) own.settle();
  const auth = stored ?? own;
  for (const key of ['auth', 'identityToken']) {
    auth.get(key).lose('shape', 'a registry takes only a user name and a password', 'Give username and password.');
  }
  const reference = (field: Field): Draft =>
    field.filled
      ? field.as(stored ? secretInCredentials(project, 'registriesAuth', field.path) : secretInManifest(project, field))
      : undefined;
  return { username: reference(auth.get('username')), password: reference(auth.get('password')) };
}

function mirrorsOf(project: Project): Draft[] {
  const registries = project.manifest.at('containerRuntime.containerd.registries');
  const stored = storedLogins(project);
  const hosts = new Set<string>();
  return [...new Set([...registries.keys, ...stored.keys()])].flatMap((name) => {
    const field = registries.get(name);
    const [registry = '', ...path] = name.split('/');
    if (name === '_default') field.refuse('is not a valid registry name', 'Use "*" for all registries.');
    if (hosts.size === hosts.add(registry).size)
      field.refuse('resolves to the same host as an earlier registry', 'Join the two.');
    if (path.length > 0) field.note(`holds for all of ${registry}`, 'Remove the path.');
    const login = loginOf(project, field.get('auth'), stored.get(name));
    const common = { registry, insecureSkipVerify: field.at('tlsConfig.insecureSkipVerify').boolean(), ...login };
    const overrides = field.get('overridePath').boolean() ?? false;
    const mirrors = field
      .get('mirrors')
      .items()
      .map((mirror) => {
        const url = urlOf(mirror.text() ?? '');
        const below = url.replace(/^\w+:\/\/[^/]*/, '').replace(/\/$/, '');
        if (overrides ? !/^\/v2(\/|$)/.test(below) : !['', '/v2'].includes(below)) {
          mirror.note(
            'is asked under /v2 and then its path, which is not where KubeOne asks',
            'Check that the mirror answers there.',
          );
        }
        return mirror.as({ ...common, url });
      });
    // A login or a lax check holds for the registry itself too, which takes an entry of its own.
    const isNeeded = registry !== '*' && (login['username'] !== undefined || common.insecureSkipVerify);
    const itself = urlOf(registry === 'docker.io' ? 'registry-1.docker.io' : registry);
    return isNeeded ? [...mirrors, field.as({ ...common, url: itself })] : mirrors;
  });
}

/** Where KubeOne's own images come from, all of which `overwriteRegistry` stands in for. */
const OVERWRITTEN = ['registry.k8s.io', 'quay.io', 'docker.io'];

export function registriesOf(project: Project): { registry: Draft; release: Draft } {
  const { manifest } = project;
  const runtime = manifest.get('containerRuntime');
  const docker = runtime.get('docker');
  if (docker.present && runtime.get('containerd').present && project.version === 1) {
    runtime.refuse('activates two runtimes, but only one can be', 'Keep containerd.');
  }
  if (docker.present) docker.note('becomes containerd', 'Check that nothing needs the Docker socket.');
  const ownership = runtime.at('containerd.deviceOwnershipFromSecurityContext');
  if (ownership.boolean()) ownership.lose('minor', 'devices keep their owner');
  manifest
    .get('assetConfiguration')
    .lose(
      'shape',
      "binaries and images come from Slipway's release",
      'Convert the file, and set spec.release.mirrors.',
    );
  const repositories = manifest.at('systemPackages.configureRepositories');
  if (repositories.boolean() === false) {
    repositories.lose(
      'minor',
      'Slipway brings the binaries of Kubernetes itself',
      'With no internet, see `slipway release export`.',
    );
  }

  const overwrite = manifest.at('registryConfiguration.overwriteRegistry');
  const insecure = manifest.at('registryConfiguration.insecureRegistry');
  if (insecure.boolean() && !overwrite.filled)
    insecure.refuse('requires overwriteRegistry to be configured', 'Set that, or remove this.');
  const url = overwrite.filled
    ? overwrite.as(urlOf(overwrite.text() ?? '', insecure.boolean() ? 'http' : 'https'))
    : undefined;
  const mirrors = [
    ...mirrorsOf(project),
    ...docker
      .get('registryMirrors')
      .items()
      .map((mirror) => mirror.as({ registry: 'docker.io', url: urlOf(mirror.text() ?? '') })),
    ...(url ? OVERWRITTEN.map((registry) => ({ registry, url })) : []),
  ];
  return { registry: { mirrors }, release: url && { mirrors: { registries: { 'registry.k8s.io': url } } } };
}

export function proxyOf({ manifest, terraform, version }: Project): Draft {
  const output = terraform.at('proxy.value');
  if (output.filled && version > 1)
    output.note('is used, although current KubeOne passes over it', 'Move it to the manifest, or remove it.');
  const setting = (key: string): Field => firstOf(manifest.get('proxy').get(key), output.get(key));
  let needsLogin = false;
  const [http, https] = [setting('http'), setting('https')].map((field) => {
    const url = field.text() && urlOf(field.peek() ?? '', 'http');
    if (!url?.includes('@')) return url && field.as(url);
    needsLogin = true;
    field.note('has a login, which is read from PROXY_USERNAME and PROXY_PASSWORD instead', 'Export those two.');
    return field.as(url.replace(/:\/\/.*@/s, '://'));
  });
  const noProxy = setting('noProxy')
    .text()
    ?.split(/[\s,]+/)
    .filter(Boolean);
  if (!http && !https) return undefined;
  return {
    http,
    https,
    noProxy,
    ...(needsLogin ? { username: { env: 'PROXY_USERNAME' }, password: { env: 'PROXY_PASSWORD' } } : {}),
  };
}
