import { createHash } from 'node:crypto';
import type { Mapping } from '../../util/mapping.ts';
import { Refusal, type Source } from '../go/error.ts';
import { type Rendered, renderTemplate } from '../go/index.ts';
import { sprig } from '../go/sprig/index.ts';
import { type Functions, isNil, sortedEntries, Struct, structOf, TextMap, typed } from '../go/values.ts';
import { cloudOf, completeConfig, configStruct, type Facts, lookUp } from './config.ts';
import { controllerCredentialsOf, credentialsOf, type Texts } from './credentials.ts';
import { internalImage } from './images.ts';

export interface TemplateData extends Facts {
  readonly params: Texts;
  /** Parts of a KubeOne manifest. */
  readonly config: Mapping;
  readonly credentials: Texts;
  readonly customCredentials: Texts;
  variable(name: string): string | undefined;
}

const CERTIFICATES = '/etc/kubeone/certs';
const BUNDLE_FILE = `${CERTIFICATES}/ca-certificates.crt`;

const functionsFor = (registry: string, bundle: string): Functions => ({
  Registry: typed('s', (usual) => registry || usual),
  required: typed('sa', (message, value) => {
    if (!isNil(value) && value !== '') return value;
    throw new Refusal(message.replace(/\.$/, ''), 'Set the parameter or credential that it asks for.');
  }),
  CABundle: typed('', () => bundle),
  caBundleEnvVar: typed('', () => `- name: SSL_CERT_FILE\n  value: ${BUNDLE_FILE}\n`),
  caBundleVolume: typed('', () => '- configMap:\n    name: ca-bundle\n  name: ca-bundle\n'),
  caBundleVolumeMount: typed('', () => `- mountPath: ${CERTIFICATES}\n  name: ca-bundle\n  readOnly: true\n`),
  EquinixMetalSecret: typed('ss', (apiKey, projectID) => JSON.stringify({ apiKey, projectID })),
  vSphereCSIWebhookConfig: typed(
    '',
    () =>
      '[WebHookConfig]\nport = "8443"\ncert-file = "/run/secrets/tls/cert.pem"\nkey-file = "/run/secrets/tls/key.pem"\n',
  ),
});

function certificatesOf(authority: string): Struct {
  const member = (name: string): string => {
    if (name === 'KubernetesCA') return authority;
    const fix = 'Let cert-manager issue it, or pass it as a parameter.';
    throw new Refusal('Slipway issues no certificates for add-ons, and has only KubernetesCA', fix);
  };
  return new Struct({ member });
}

/** Renders files as KubeOne renders those of an add-on. */
export function kubeoneRenderer(data: TemplateData): (source: Source) => Rendered {
  const { name, version, params, credentials, variable } = data;
  const config = completeConfig(data.config, data);
  const text = (...path: string[]): string => String(lookUp(config, ...path) ?? '');
  const provider = config['cloudProvider'] as Mapping;
  const cloud = cloudOf(provider);
  const ofController = new TextMap(controllerCredentialsOf(cloud, credentials, variable));
  const cloudConfig = { file: 'cloudConfig', text: text('cloudProvider', 'cloudConfig') };
  provider['cloudConfig'] = renderTemplate(cloudConfig, new Map([['Credentials', ofController]])).text;
  const registry = text('registryConfiguration', 'overwriteRegistry');
  const root = structOf("an add-on's data", {
    Config: configStruct(config),
    Params: new TextMap(params),
    Credentials: new TextMap(credentialsOf(credentials, variable)),
    CustomCredentials: new TextMap(data.customCredentials),
    CredentialsCCM: ofController,
    CredentialsCCMHash: createHash('sha256')
      .update(`kubeone-${cloud}${sortedEntries(ofController).flat().join('')}`)
      .digest('hex'),
    CCMClusterName: name,
    CalicoIptablesBackend: 'Auto',
    DeployCSIAddon: cloud !== 'none',
    OperatingSystemManagerEnabled: false,
    SnapshotterWebhookFailurePolicy: 'Ignore',
    Certificates: certificatesOf(data.authority),
    InternalImages: structOf('InternalImages', { Get: typed('s', (image) => internalImage(image, version, registry)) }),
    Resources: new TextMap([
      ['NodeLocalDNSVirtualIP', '169.254.20.10'],
      ['CABundleSSLCertFilePath', BUNDLE_FILE],
    ]),
  });
  const functions = { ...sprig((key) => variable(key) ?? ''), ...functionsFor(registry, text('caBundle')) };
  return (source) => renderTemplate(source, root, functions);
}
