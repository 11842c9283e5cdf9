import { parseDocument } from 'yaml';
import { isHost } from '../../spec/schema/fields.ts';
import { durationOf } from '../../util/duration.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Reading } from './platform.ts';
import { readIdentity } from './references.ts';
import { required } from './rules.ts';

/** Flags that the native spec has fields for. */
const AUDIT_FLAGS: Readonly<Record<string, string>> = {
  'audit-log-maxage': 'maxAgeDays',
  'audit-log-maxbackup': 'maxBackups',
  'audit-log-maxsize': 'maxSizeMb',
};
const GO_DURATION = /^(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$/;
const NOTHING = 'Nothing is needed.';

function versionOf(field: Field): Field {
  const text = required(field, 'Write a minor version, such as "1.34".');
  if (text !== undefined && !/^1\.\d+$/.test(text)) {
    field.refuse(
      'is not a minor version of Kubernetes',
      'Write one such as "1.34". For a patch, add --kubernetes-version.',
    );
  }
  return field;
}

function auditOf(controlPlane: Field): Draft {
  const policy = controlPlane.get('auditPolicyContent');
  const [error] = parseDocument(policy.text() ?? '').errors;
  if (error) policy.refuse(`is invalid YAML, at its line ${error.linePos?.[0].line}`, 'Correct the policy.');
  const flags = controlPlane.get('apiServerExtraArgs');
  const limits = Object.entries(AUDIT_FLAGS).map(([flag, key]) => [key, flags.get(flag).integer()] as const);
  return { policy, ...Object.fromEntries(limits) };
}

function apiServerFlags(spec: Field): Draft {
  const given = spec.at('controlPlaneConfiguration.apiServerExtraArgs');
  const flags = given.entries().filter(([flag]) => !Object.hasOwn(AUDIT_FLAGS, flag));
  const issuer = spec.at('podIamConfig.serviceAccountIssuer');
  if (spec.get('podIamConfig').present) required(issuer);
  const own = given.get('service-account-issuer');
  if (issuer.filled && own.filled && own.peek() !== issuer.peek()) {
    own.lose('security', "a flag has one value, and podIamConfig's issuer takes it", 'Keep one of the two.');
  }
  own.settle();
  return { ...Object.fromEntries(flags), 'service-account-issuer': issuer.or(own) };
}

/** The part of the native spec under `kubernetes`. */
export function readKubernetes(reading: Reading): Draft {
  const { spec } = reading;
  const controlPlane = spec.get('controlPlaneConfiguration');
  const names = controlPlane.get('certSans').items();
  for (const name of names.filter((each) => !isHost(each.peek()?.replace(/^\*\./, '') ?? ''))) {
    name.refuse('must be an IP address or a domain name', 'Write it with no scheme or port.');
  }
  return {
    version: versionOf(spec.get('kubernetesVersion')),
    certSANs: names,
    apiServer: { extraArgs: apiServerFlags(spec) },
    controllerManager: { extraArgs: { 'node-cidr-mask-size': spec.at('clusterNetwork.nodes.cidrMaskSize') } },
    kubelet: { extraArgs: { 'resolv-conf': spec.at('clusterNetwork.dns.resolvConf.path') } },
    oidc: readIdentity(reading),
    audit: auditOf(controlPlane),
  };
}

function timeoutOf(field: Field): Draft {
  const text = field.text();
  if (text === undefined) return undefined;
  if (durationOf(text) !== undefined) return field;
  if (GO_DURATION.test(text)) field.lose('minor', 'a timeout lies above zero and at most at 168h', 'Write such a one.');
  else field.refuse('is not a duration', 'Write one with its unit, such as 10m0s.');
  return undefined;
}

export function readRepair({ spec }: Reading): Draft {
  const check = spec.get('machineHealthCheck');
  return check.as(
    unlessEmpty({
      startupTimeout: timeoutOf(check.get('nodeStartupTimeout')),
      unhealthyTimeout: timeoutOf(check.get('unhealthyMachineTimeout')),
      maxUnhealthy: check.get('maxUnhealthy').text(),
    }),
  );
}

/** Checks and names the fields that concern EKS Anywhere's own machinery. */
export function loseTheRest({ spec, managedBy }: Reading): void {
  const [release, bundles, packages] = [spec.get('eksaVersion'), spec.get('bundlesRef'), spec.get('packages')];
  if (release.filled && bundles.present) bundles.refuse('and eksaVersion cannot both be set', 'Remove bundlesRef.');
  else if (release.filled && !/^v?\d+\.\d+\.\d+([-+].+)?$/.test(release.peek() ?? '')) {
    release.refuse('is not a valid semantic version', 'Write one such as v0.22.0, or remove it.');
  }
  for (const field of [release, bundles])
    field.lose('minor', 'Slipway installs upstream Kubernetes, not EKS Distro', NOTHING);
  spec.get('licenseToken').lose('minor', 'Slipway needs no licence', NOTHING);

  packages.get('disable').boolean();
  for (const field of [packages.get('controller'), packages.get('cronjob')]) {
    if (managedBy && field.present) field.refuse('should not be specified for a workload cluster', 'Remove it.');
    else
      field.lose(
        'minor',
        'Slipway has no controller of curated packages',
        'Install their charts with `slipway install`.',
      );
  }
  if (managedBy) spec.get('managementCluster').lose('minor', 'Slipway manages each cluster directly', NOTHING);

  const encryption = spec.get('etcdEncryption');
  encryption.lose(
    'security',
    'Slipway encrypts Secrets with a key of its own, and calls no KMS plugin',
    'Remove it if that will do.',
  );
  const skip = spec.at('controlPlaneConfiguration.skipAdmissionForSystemResources');
  if (skip.boolean())
    skip.lose('minor', 'only EKS Distro has this', 'Leave kube-system out in the webhooks themselves.');
  spec
    .get('overrideClusterSpecFile')
    .lose('shape', 'Slipway does not use Cluster API', 'Give that file to `slipway convert`.');
}
