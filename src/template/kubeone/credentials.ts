import { findingOf } from '../../model/error.ts';
import { fileError } from '../../util/text.ts';
import { isNull, parseYaml, type YamlNode } from '../../util/yaml.ts';

export type Texts = ReadonlyMap<string, string>;

const CAUSES: Readonly<Record<string, string>> = {
  YAML_DUPLICATE_KEY: 'has a key twice',
  YAML_TAB: 'is indented with a tab',
  YAML_LOOKALIKE: 'has a non-breaking space or a typographic quote',
};

/** The mapping in a text that holds secrets. A parser's message may quote the text, so only the line is passed on. */
export function secretMapping(text: string, file: string, key?: string): ReadonlyMap<string, YamlNode> {
  const refusal = (says: string, line?: number): Error =>
    fileError(
      'CREDENTIALS_INVALID',
      { file, ...(key === undefined && line !== undefined && { line }) },
      `${key === undefined ? file : `${key} in ${file}`} ${says}.`,
      'Write NAME: "value" lines, with each value in quotes.',
    );
  let root: YamlNode | undefined;
  try {
    root = parseYaml(text, file)[0]?.root;
  } catch (error) {
    const { code, location } = findingOf(error);
    throw refusal(CAUSES[code] ?? 'is not valid YAML', location?.line);
  }
  if (root && root.kind !== 'map') throw refusal('is not a YAML mapping', 1);
  return new Map([...(root?.entries ?? [])].map(([name, { node }]) => [name, node]));
}

/** As typed, so a password of 0123 stays that. */
export const textsIn = (mapping: ReadonlyMap<string, YamlNode>): Texts =>
  new Map([...mapping].flatMap(([name, node]) => (node.kind === 'scalar' && !isNull(node) ? [[name, node.text]] : [])));

const FAMILIES: Readonly<Record<string, string>> = {
  AWS: 'ACCESS_KEY_ID SECRET_ACCESS_KEY',
  ARM: 'CLIENT_ID CLIENT_SECRET TENANT_ID SUBSCRIPTION_ID',
  DIGITALOCEAN: 'TOKEN',
  GOOGLE: 'CREDENTIALS',
  HCLOUD: 'TOKEN',
  METAL: 'AUTH_TOKEN PROJECT_ID',
  NUTANIX: 'ENDPOINT PORT USERNAME PASSWORD INSECURE PROXY_URL CLUSTER_NAME',
  OS: 'AUTH_URL DOMAIN_NAME PASSWORD REGION_NAME TENANT_ID TENANT_NAME USERNAME APPLICATION_CREDENTIAL_ID APPLICATION_CREDENTIAL_SECRET',
  VCD: 'USER PASSWORD API_TOKEN ORG URL VDC ALLOW_UNVERIFIED_SSL',
  VSPHERE: 'SERVER USER PASSWORD',
};

const namesOf = (family: string): string[] => FAMILIES[family]?.split(' ').map((name) => `${family}_${name}`) ?? [];

type Lookup = (name: string) => string | undefined;

/** `.Credentials`: the clouds' variables from the environment, and over them whatever the file has. */
export function credentialsOf(file: Texts, variable: Lookup): Texts {
  const exported = Object.keys(FAMILIES)
    .flatMap(namesOf)
    .map((name) => [name, variable(name) ?? ''] as const);
  return new Map([...exported, ...file].filter(([, value]) => value !== ''));
}

const FAMILY_OF: Readonly<Record<string, string>> = {
  aws: 'AWS',
  azure: 'ARM',
  digitalocean: 'DIGITALOCEAN',
  equinixmetal: 'METAL',
  hetzner: 'HCLOUD',
  nutanix: 'NUTANIX',
  openstack: 'OS',
  vmwareCloudDirector: 'VCD',
  vsphere: 'VSPHERE',
};

const RENAMED: Readonly<Record<string, string>> = {
  DIGITALOCEAN_TOKEN: 'DO_TOKEN',
  HCLOUD_TOKEN: 'HZ_TOKEN',
  VSPHERE_SERVER: 'VSPHERE_ADDRESS',
  VSPHERE_USER: 'VSPHERE_USERNAME',
};

/** `.CredentialsCCM`: one cloud's, under the names that its controller reads. A name with CCM_ before it wins. */
export function controllerCredentialsOf(cloud: string, file: Texts, variable: Lookup): Texts {
  const find = (name: string): string | undefined => file.get(name) || variable(name);
  return new Map(
    namesOf(FAMILY_OF[cloud] ?? '').map((name) => {
      const value = (find(`CCM_${name}`) || (find(name) ?? '')).trim();
      return [RENAMED[name] ?? name.replace(/^ARM_/, 'AZURE_'), name === 'VSPHERE_SERVER' ? `https://${value}` : value];
    }),
  );
}
