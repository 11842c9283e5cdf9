import { isMapping } from '../../util/mapping.ts';
import { plainValue } from '../../util/yaml.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { controlPlaneOutput, isSecret, type Project, secretInCredentials, secretInManifest } from './project.ts';
import { configReference } from './provider.ts';
import { readSecretYaml } from './read.ts';

/** The parts of a manifest that `.Config` cannot take from the cluster itself, and that hold no secret. */
const SECTIONS =
  'caBundle certificateAuthority cloudProvider clusterNetwork features kubeletConfig loggingConfig registryConfiguration systemPackages tlsCipherSuites';
const SECRET_KEYS = /^(cloudConfig|csiConfig|customEncryptionConfiguration)$/i;

const withoutSecrets = (value: unknown): Draft =>
  (isMapping(value)
    ? Object.fromEntries(
        Object.entries(value).flatMap(([key, each]) => (SECRET_KEYS.test(key) ? [] : [[key, withoutSecrets(each)]])),
      )
    : value) as Draft;

function providerConfig(project: Project, written: unknown): Draft {
  const { name = 'none' } = project.cloud ?? {};
  const [given, outputs] = [isMapping(written) ? written : {}, controlPlaneOutput(project)];
  const fromTerraform = {
    hetzner: { networkID: outputs.get('network_id').peek() },
    vmwareCloudDirector: {
      vApp: outputs.get('vapp_name').peek() ?? outputs.get('cluster_name').peek(),
      storageProfile: outputs.get('storage_profile').peek(),
    },
  }[name];
  const overrides = Object.entries(fromTerraform ?? {}).filter(([, value]) => value !== undefined);
  const isExternal = project.version > 1 && !['none', 'vmwareCloudDirector'].includes(name);
  return withoutSecrets({
    ...given,
    ...(isExternal && { external: true }),
    [name]: { ...(given[name] as object), ...Object.fromEntries(overrides) },
  });
}

/** Only what the templates mention, so that the converted spec stays short. */
function configOf(project: Project, text: string, bundle: string | undefined): Record<string, Draft> {
  const mentions = (name: string): boolean => new RegExp(`\\b${name}`, 'i').test(text);
  const sections = SECTIONS.split(' ').filter((key) =>
    mentions(
      key === 'registryConfiguration'
        ? '(Registry|InternalImages)'
        : key.replace('cloudProvider', '(CloudProvider|CredentialsCCM|DeployCSI)'),
    ),
  );
  const config = sections.map((key): [string, Draft] => {
    const { node } = project.manifest.get(key);
    const written = node && plainValue(node);
    if (key === 'cloudProvider') return [key, providerConfig(project, written)];
    return [
      key,
      key === 'caBundle' ? bundle : key === 'certificateAuthority' ? bundle && { bundle } : withoutSecrets(written),
    ];
  });
  const secrets = (['cloudConfig', 'csiConfig'] as const)
    .filter(mentions)
    .map((key) => [`/cloudProvider/${key}`, configReference(project, key)]);
  return { config: unlessEmpty(Object.fromEntries(config)), secretConfig: unlessEmpty(Object.fromEntries(secrets)) };
}

/** The `template` of an add-on. `name` is KubeOne's, and `texts` are the add-on's files. */
export function templateOf(
  project: Project,
  name: string,
  entry: Field | undefined,
  texts: readonly string[],
  bundle: string | undefined,
): Draft {
  const { manifest, credentials, input } = project;
  const actions = texts
    .flatMap((text) =>
      text
        .split('{{')
        .slice(1)
        .map((rest) => rest.split('}}', 1)[0]),
    )
    .join(' ');
  const stored = credentials.get('addonParams');
  const hidden = stored.filled
    ? readSecretYaml(input, stored.location.file, stored.peek() ?? '', 'addonParams')
        .get(name)
        .entries()
    : [];
  const own = new Map(entry?.get('params').entries());
  for (const [key] of hidden)
    own.get(key)?.refuse("is set in the credentials file's addonParams too", 'Remove it from one of them.');

  const [params, secretParams] = [new Map<string, Draft>(), new Map<string, Draft>()];
  for (const [key, field] of new Map([...manifest.at('addons.globalParams').entries(), ...hidden, ...own])) {
    const value = field.text() ?? '';
    if (value.startsWith('env:')) secretParams.set(key, field.as({ env: value.slice(4) }));
    else if (value && hidden.some(([, each]) => each === field))
      secretParams.set(key, secretInCredentials(project, 'addonParams', field.path));
    else if (isSecret(key, value)) secretParams.set(key, secretInManifest(project, field));
    else params.set(key, field.as(value));
  }
  return {
    params: unlessEmpty(Object.fromEntries(params)),
    secretParams: unlessEmpty(Object.fromEntries(secretParams)),
    credentialsFile: /Credentials|CloudConfig/.test(actions) ? input.companions.credentials?.path : undefined,
    ...configOf(project, actions, bundle),
  };
}
