import { X509Certificate } from 'node:crypto';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { isEnabled, loseSetting, type Project, secretInManifest } from './project.ts';

/** What KubeOne's features come to on the control planes. */
export interface Features {
  readonly settings: Record<string, Draft>;
  readonly flags: Record<string, Draft>;
  readonly files: Draft[];
}

/** Where the features' own files go, to be mounted into the API server. */
export const FEATURE_FILES = '/etc/kubernetes/features';

/** A file that is named from the manifest's folder. */
function fileAt({ input }: Project, field: Field): Draft {
  const path = field.text();
  if (path === undefined) return void field.refuse('is a required field', 'Name the file.');
  if (!input.files.read(path)) {
    const message = `${field.name} names ${path}, which does not exist.`;
    input.ledger.need(
      { code: 'FILE_NOT_FOUND', message, fix: 'Put it beside the manifest.', location: field.location },
      true,
    );
  }
  return field.as(input.files.resolve(path));
}

export function caBundleOf(project: Project): { field: Field; text: string } | undefined {
  const authority = project.manifest.get('certificateAuthority');
  for (const key of ['certificateValidityPeriod', 'caCertificateValidityPeriod']) {
    authority.get(key).lose('security', "certificates have Slipway's usual lifetimes");
  }
  const [file, inline] = [
    authority.get('file'),
    authority.get('bundle').settle().or(project.manifest.get('caBundle').settle()),
  ];
  if (file.filled) fileAt(project, file);
  const [field, text] = file.filled
    ? [file, project.input.files.read(file.peek() ?? '')?.text]
    : [inline, inline.text()];
  if (!text?.trim()) return undefined;
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  if (!blocks.some(isCertificate))
    return void field.refuse('cannot be parsed as a CA bundle', 'Give certificates in PEM form.');
  return { field, text: `${blocks.join('\n')}\n` };
}

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}

function oidc(config: Field, ca: Draft, { settings, flags }: Features): void {
  if (!config.get('issuerUrl').filled)
    config.get('issuerUrl').refuse('is a required field', 'Give the URL of the issuer.');
  const claim = config.get('requiredClaim');
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(claim.text() ?? '') ?? [];
  if (claim.filled && key === undefined) claim.refuse('must be a claim and its value', 'Write KEY=VALUE.');
  const groupsPrefix = config.get('groupsPrefix').text() ?? 'oidc:';
  settings['oidc'] = config.as({
    issuerUrl: config.get('issuerUrl'),
    clientId: config.get('clientId').text() ?? 'kubernetes',
    usernameClaim: config.get('usernameClaim').text() ?? 'sub',
    usernamePrefix: config.get('usernamePrefix').text() ?? 'oidc:',
    groupsClaim: config.get('groupsClaim').text() ?? 'groups',
    groupsPrefix: groupsPrefix === '-' ? undefined : groupsPrefix,
    requiredClaims: key === undefined ? undefined : { [key]: value },
    ca: config.get('caFile').filled ? undefined : ca,
  });
  // This one is a path on the control planes.
  flags['oidc-ca-file'] = config.get('caFile');
  flags['oidc-signing-algs'] = config.get('signingAlgs').text() === 'RS256' ? undefined : config.get('signingAlgs');
}

function auditLog(project: Project, config: Field, { settings }: Features): void {
  const limit = (key: string, usual: number): number => {
    const value = config.get(key).integer() || usual;
    if (value < 0) config.get(key).refuse('must be greater than 0', 'Raise it, or remove it.');
    return value;
  };
  config.get('logPath').lose('minor', 'the log is /var/log/kubernetes/audit/audit.log', 'Point your collector there.');
  settings['audit'] = {
    policyFile: fileAt(project, config.get('policyFilePath')),
    maxAgeDays: limit('logMaxAge', 30),
    maxBackups: limit('logMaxBackup', 3),
    maxSizeMb: limit('logMaxSize', 100),
  };
}

const WEBHOOK_FLAGS: Readonly<Record<string, string>> = {
  initialBackOff: 'initial-backoff',
  mode: 'mode',
  version: 'version',
  'batch.bufferSize': 'batch-buffer-size',
  'batch.maxSize': 'batch-max-size',
  'batch.maxWait': 'batch-max-wait',
  'batch.throttle.burst': 'batch-throttle-burst',
  'batch.throttle.QPS': 'batch-throttle-qps',
  'truncate.enable': 'truncate-enabled',
  'truncate.maxBatchSize': 'truncate-max-batch-size',
  'truncate.maxEventSize': 'truncate-max-event-size',
};

function auditWebhook(project: Project, config: Field, { settings, flags, files }: Features): void {
  const path = `${FEATURE_FILES}/audit-webhook.yaml`;
  // As in KubeOne, the API server has one policy, and this one wins.
  settings['audit'] = { ...(settings['audit'] as object), policyFile: fileAt(project, config.get('policyFilePath')) };
  files.push({ path, secret: { file: fileAt(project, config.get('configFilePath')) }, mode: '0600' });
  flags['audit-webhook-config-file'] = path;
  if (config.at('batch.throttle.disable').boolean()) flags['audit-webhook-batch-throttle-enable'] = 'false';
  for (const [key, flag] of Object.entries(WEBHOOK_FLAGS)) {
    if (!/^0s?$/.test(config.at(key).text() ?? '0')) flags[`audit-webhook-${flag}`] = config.at(key);
  }
}

function admission(project: Project, features: Field, { flags, files }: Features): void {
  const limit = features.get('eventRateLimit');
  const plugins = [
    isEnabled(features.get('alwaysPullImages')) && 'AlwaysPullImages',
    isEnabled(limit) && 'EventRateLimit',
  ].filter(Boolean);
  if (plugins.length > 0) flags['enable-admission-plugins'] = ['NodeRestriction', ...plugins].join(',');
  if (!isEnabled(limit)) return;
  const [path, own] = [`${FEATURE_FILES}/admission.json`, `${FEATURE_FILES}/event-rate-limit.yaml`];
  const content = {
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'AdmissionConfiguration',
    plugins: [{ name: 'EventRateLimit', path: own }],
  };
  files.push(
    { path, content: JSON.stringify(content) },
    { path: own, source: fileAt(project, limit.at('config.configFilePath')) },
  );
  flags['admission-control-config-file'] = path;
}

/** Slipway encrypts Secrets in any case, so only a configuration of the user's own changes anything. */
function encryption(project: Project, custom: Field, { settings, flags, files }: Features): void {
  if (!custom.filled) return;
  if (/\bkms"?\s*:/.test(custom.peek() ?? ''))
    return custom.lose('security', "Secrets are encrypted with Slipway's own key, not by a KMS");
  const path = `${FEATURE_FILES}/encryption.yaml`;
  settings['encryptSecrets'] = false;
  files.push({ path, secret: secretInManifest(project, custom), mode: '0600' });
  flags['encryption-provider-config'] = path;
}

function lacking(project: Project, features: Field): void {
  const selector = features.get('podNodeSelector');
  if (isEnabled(selector) && !selector.at('config.configFilePath').filled)
    fileAt(project, selector.at('config.configFilePath'));
  const gone: [string, 'security' | 'minor', string][] = [
    ['podNodeSelector', 'security', 'namespaces are not confined to nodes'],
    ['podSecurityPolicy', 'security', 'Kubernetes no longer has PodSecurityPolicy'],
    ['dynamicAuditLog', 'security', 'Kubernetes no longer has dynamic auditing'],
    ['podPresets', 'minor', 'Kubernetes no longer has PodPreset'],
  ];
  for (const [key, weight, why] of gone) if (isEnabled(features.get(key))) features.get(key).lose(weight, why);
  const cache = features.get('nodeLocalDNS');
  if (project.hasManifest && (!cache.present || cache.get('deploy').boolean())) {
    loseSetting(
      project,
      cache,
      'minor',
      'pods ask CoreDNS, with no cache on each node',
      'Do without it, or install it as an add-on.',
    );
  }
  const replicas = features.at('coreDNS.replicas');
  if ((replicas.integer() ?? 0) < 0) replicas.refuse('cannot be below 0', 'Raise it.');
  else if (replicas.integer() !== 2) replicas.lose('minor', 'Slipway chooses the number', 'Scale the Deployment.');
  const budget = features.at('coreDNS.deployPodDisruptionBudget');
  if (budget.boolean()) budget.lose('minor', 'Slipway makes no budget for CoreDNS', 'Add one to the add-ons.');
}

export function featuresOf(project: Project, ca: Draft): Features {
  const features = project.manifest.get('features');
  const result: Features = { settings: {}, flags: {}, files: [] };
  const whenOn = (key: string, part: string, carry: (field: Field) => void): void => {
    if (isEnabled(features.get(key))) carry(features.get(key).get(part));
  };
  whenOn('openidConnect', 'config', (config) => oidc(config, ca, result));
  whenOn('staticAuditLog', 'config', (config) => auditLog(project, config, result));
  whenOn('webhookAuditLog', 'config', (config) => auditWebhook(project, config, result));
  whenOn('encryptionProviders', 'customEncryptionConfiguration', (custom) => encryption(project, custom, result));
  admission(project, features, result);
  lacking(project, features);
  return result;
}
