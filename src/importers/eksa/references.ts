import { resolve } from 'node:path';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { block, type Reading } from './platform.ts';
import { oneOf, required } from './rules.ts';

const OIDC_FLAG = /^oidc-(issuer-url|client-id|(groups|username)-(claim|prefix)|required-claim)$/;
const BRANCH = /^[\w+,]+\.?\/?[-\w+,]+$/;

/** EKS Anywhere checks such a reference's form at once, but misses its object only when it builds the cluster. */
function optionalObject(reading: Reading, ref: Field, kinds: readonly string[]): Field | undefined {
  required(ref.get('kind'));
  const [kind, name] = [oneOf(ref.get('kind'), kinds), required(ref.get('name'))];
  if (!kind || !name) return undefined;
  const found = reading.objects.find(ref);
  const { says, fix } = reading.objects.absence(ref);
  if (!found) block(reading, 'SOURCE_MISSING_OBJECT', ref, says, fix);
  return found;
}

function oidcOf(config: Field): Draft {
  const [issuer, claims] = [config.get('issuerUrl'), config.get('requiredClaims')];
  required(config.get('clientId'));
  const url = required(issuer);
  if (url !== undefined && !(url.startsWith('https://') && URL.canParse(url))) {
    issuer.refuse('must be a URL with the HTTPS scheme', 'Begin it with https://.');
  }
  if (claims.items().length > 1) claims.refuse('may have only one claim', 'Keep one.');
  const copied = ['issuerUrl', 'clientId', 'usernameClaim', 'usernamePrefix', 'groupsClaim', 'groupsPrefix'];
  const pairs = claims.items().map((each) => [each.get('claim').text(), each.get('value').text() ?? ''] as const);
  return config.as({
    ...Object.fromEntries(copied.map((key) => [key, config.get(key)])),
    requiredClaims: Object.fromEntries(pairs.filter(([claim]) => claim !== undefined)),
  });
}

function loseIam(object: Field): void {
  const config = object.get('spec');
  required(config.get('awsRegion'));
  const modes = config.get('backendMode');
  if (!modes.filled) required(modes);
  else if (modes.texts().includes('MountedFile')) modes.refuse('cannot have MountedFile', 'Use EKSConfigMap.');
  for (const [list, arn] of [
    ['mapRoles', 'roleARN'],
    ['mapUsers', 'userARN'],
  ] as const) {
    for (const entry of config.get(list).items()) for (const key of [arn, 'username']) required(entry.get(key));
  }
  object.lose(
    'security',
    'Slipway does not run the AWS IAM authenticator, so IAM users could not log in',
    'Use an OIDCConfig.',
  );
}

/** The OIDC settings, if the file has any. */
export function readIdentity(reading: Reading): Draft {
  let oidc: Draft;
  for (const ref of reading.spec.get('identityProviderRefs').items()) {
    const object = optionalObject(reading, ref, ['OIDCConfig', 'AWSIamConfig']);
    if (object && ref.get('kind').peek() === 'AWSIamConfig') loseIam(object);
    else if (object && oidc) object.lose('security', 'the API server takes one OIDC issuer', 'Keep one reference.');
    else if (object) oidc = oidcOf(object.get('spec'));
  }
  for (const [flag, field] of reading.spec.at('controlPlaneConfiguration.apiServerExtraArgs').entries()) {
    if (oidc && OIDC_FLAG.test(flag))
      field.refuse('cannot be set together with an OIDCConfig', 'Set it in the OIDCConfig.');
  }
  return oidc;
}

function githubOf(github: Field): Record<string, Draft> {
  const [owner, repository] = [required(github.get('owner')), required(github.get('repository'))];
  if (repository !== undefined && !/^[-\w.]+$/.test(repository)) {
    github.get('repository').refuse('is not a valid git repository name', 'Use letters, digits, "_", "-" and ".".');
  }
  // It only tells EKS Anywhere how to create the repository.
  github.get('personal').boolean();
  return { repository: github.as(`https://github.com/${owner}/${repository}`), token: { env: 'EKSA_GITHUB_TOKEN' } };
}

function gitOf({ variable }: Reading, git: Field): Record<string, Draft> {
  const repository = git.get('repositoryUrl');
  if (required(repository)?.startsWith('ssh://') === false) {
    repository.refuse('has an invalid scheme: it must be ssh', 'Write ssh://git@HOST/OWNER/REPOSITORY.git.');
  }
  // The key itself says which algorithm it is for.
  oneOf(git.get('sshKeyAlgorithm'), ['rsa', 'ecdsa', 'ed25519']);
  const [key, knownHosts] = [variable('EKSA_GIT_PRIVATE_KEY'), variable('EKSA_GIT_KNOWN_HOSTS')];
  return {
    repository,
    privateKey: key ? { file: resolve(key) } : undefined,
    passphrase: variable('EKSA_GIT_SSH_KEY_PASSPHRASE') ? { env: 'EKSA_GIT_SSH_KEY_PASSPHRASE' } : undefined,
    knownHostsFile: knownHosts ? resolve(knownHosts) : undefined,
  };
}

/** From a FluxConfig, or from the older GitOpsConfig, which has all its settings under flux.github. */
export function readGitOps(reading: Reading): Draft {
  const ref = reading.spec.get('gitOpsRef');
  const config = ref.present ? optionalObject(reading, ref, ['FluxConfig', 'GitOpsConfig'])?.get('spec') : undefined;
  if (!config) return undefined;
  const isOld = ref.get('kind').peek() === 'GitOpsConfig';
  const [github, git] = [config.at(isOld ? 'flux.github' : 'github'), config.get('git')];
  const settings = isOld ? github : config;
  if (!isOld && github.present === git.present) {
    config.refuse('must have exactly one of the providers git and github', 'Give one of them.');
    return undefined;
  }
  const branch = settings.get('branch');
  if (branch.filled && !BRANCH.test(branch.peek() ?? '')) {
    branch.refuse('is not a valid git branch name', 'Use letters, digits, "_" and "-", with at most one "." or "/".');
  }
  const path = settings.get('clusterConfigPath');
  return ref.as({
    ...(!isOld && git.present ? gitOf(reading, git) : githubOf(github)),
    branch,
    path: path.as(path.text() ?? (reading.managedBy && `clusters/${reading.managedBy}`)),
    namespace: settings.get(isOld ? 'fluxSystemNamespace' : 'systemNamespace'),
  });
}
