import { clusterSubject, type Finding } from '../model/finding.ts';
import { isS3Url } from '../s3/url.ts';
import { resolvePath } from '../spec/attachments.ts';
import { describePath } from '../spec/fault.ts';
import { providerName } from '../spec/groups.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { isInside } from '../util/confined.ts';
import { isMetadataAddress } from '../util/metadata-address.ts';
import type { Path } from '../util/yaml.ts';

export interface Allowance {
  /** Absolute. The only folders whose files the spec may name. They must hold no link that leads out. */
  readonly folders: readonly string[];
  /** As the keys of `spec.provider`. `local` hands over the container engine, and `metal` this computer's network. */
  readonly providers: readonly string[];
  /** The URLs of the mirrors and proxies that the spec may name, with all under them. What they serve is cached for all, and run here. */
  readonly mirrors?: readonly string[] | undefined;
}

/** The providers that use nothing of this computer. */
export const REMOTE_PROVIDERS: readonly string[] = ['ssh', 'vsphere', 'cloudDirector', 'openstack', 'azure'];

/** Variables that steer Slipway or its programs on this computer. */
export const isReserved = (name: string): boolean =>
  /^(PATH|HOME|LANG|LC_ALL|TZ|TMPDIR|SSH_AUTH_SOCK|(HTTPS?|NO|ALL)_PROXY|AWS_(CONFIG|SHARED_CREDENTIALS)_FILE)$/i.test(
    name,
  ) ||
  /^(SLIPWAY_(CONFINED|SSH_KEY_FILE)$|(NODE|SSL_CERT|XDG|CONTAINERS?|DBUS|HELM|GIT_(CONFIG|SSH|SSL))_|DOCKER_(HOST|CONFIG|CONTEXT|CERT|TLS))/.test(
    name,
  );

/** Maps of the user's own keys, and paths on the machines. */
const NOT_OURS =
  /\.(labels|extraArgs|featureGates|requiredClaims|selector|metadata|extraVolumes|kubelet\.config)$|^addons\[\]\.(values|template\.(params|config))$/;
/** A field that is added later is caught too, if it is named like these. */
const NAMES_A_FILE = /(\.file|Files?(\[\])?|\.hardwareCsv|\.files\[\]\.source)$/;
const MIRROR = /^(release\.mirrors\.(?!ubuntu$).*|registry\.mirrors\[\]\.url|proxy\.https?)$/;

/** Each text in the spec, with its field written as `workers[].files[].source`. */
function* textsIn(value: unknown, path: Path, field: string): Generator<[text: string, path: Path, field: string]> {
  if (typeof value === 'string') yield [value, path, field];
  else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* textsIn(item, [...path, index], `${field}[]`);
  } else if (typeof value === 'object' && value !== null && !NOT_OURS.test(field)) {
    // The user's own key must not pass for one of the maps above.
    const isMap = /\.(secretValues|secretParams|secretConfig|registries)$/.test(field);
    for (const [key, child] of Object.entries(value))
      yield* textsIn(child, [...path, key], `${field}${field && '.'}${isMap ? '*' : key}`);
  }
}

type Objection = readonly [says: string, fix: string];

/** One server may hold both a mirror and folders that anybody can fill, so the path counts. */
function isAtOrUnder(text: string, allowed: string): boolean {
  if (text === allowed) return true;
  if (!URL.canParse(text) || !URL.canParse(allowed)) return false;
  const [url, base] = [new URL(text), new URL(allowed)];
  const folder = base.pathname.replace(/\/*$/, '/');
  if (url.protocol !== base.protocol || url.host !== base.host || !`${url.pathname}/`.startsWith(folder)) return false;
  // Servers differ on which of these spellings lead upwards.
  return folder === '/' || !/[%;]/.test(url.pathname.slice(folder.length));
}

function objectionTo(text: string, field: string, spec: LoadedSpec, allowance: Allowance): Objection | undefined {
  const outside = (): Objection | undefined =>
    isInside(allowance.folders, resolvePath(spec.directory, text))
      ? undefined
      : [
          'names a file that did not come with the spec',
          'Supply the file with the spec, and name it by a relative path.',
        ];
  if (field.endsWith('.ssh.configFile'))
    return [
      'names an SSH configuration, which could name any key',
      'Put the user, port, key and jump hosts in the spec.',
    ];
  if (NAMES_A_FILE.test(field)) return outside();
  if (field.endsWith('.env') && isReserved(text))
    return ['names a variable of the computer that runs Slipway', 'Give the credential another name.'];
  if (field.endsWith('.mounts[].hostPath'))
    return ['mounts a folder of the computer that runs Slipway', 'Remove the mount.'];
  if (field.endsWith('.image') && URL.canParse(text) && new URL(text).protocol === 'file:')
    return ['names a file of the computer that runs Slipway', 'Give an https:// URL.'];
  if (MIRROR.test(field) && !allowance.mirrors?.some((allowed) => isAtOrUnder(text, allowed)))
    return [
      'is not among the mirrors and proxies that are allowed here',
      'Remove it, or ask the administrator to allow it.',
    ];
  // Helm and git make their own connections.
  if (
    /^(addons\[\]|gitops)\.(chart|repository)$/.test(field) &&
    URL.canParse(text) &&
    isMetadataAddress(new URL(text).hostname)
  )
    return ["names a cloud's metadata service", 'Name another server.'];
  switch (field) {
    case 'addons[].manifest':
    case 'addons[].chart':
      if (/^(https?|oci):\/\//i.test(text)) return undefined;
      return text.includes('://') ? ['is not an https:// or oci:// URL', 'Give one, or a relative path.'] : outside();
    case 'addons[].repository':
      return /^(https?|oci):\/\//i.test(text) ? undefined : ['is not an https:// or oci:// URL', 'Give one.'];
    case 'addons[].kustomize':
      return [
        'would let Kustomize read other folders and run git',
        'Give the output of `kubectl kustomize` as the manifest.',
      ];
    case 'backups.to':
      return isS3Url(text) ? undefined : ['is a folder of the computer that runs Slipway', 'Give s3://BUCKET/PREFIX.'];
    case 'gitops.repository':
      return text.startsWith('https://') || (text.startsWith('ssh://') && spec.cluster.spec.gitops?.privateKey)
        ? undefined
        : [
            'would use the files or keys of the computer that runs Slipway',
            'Give an https:// URL, or an ssh:// URL and privateKey.',
          ];
    case 'gitops.path':
      return /^\/|(^|\/)(\.\.|\.git)(\/|$)/i.test(text)
        ? ['is not a folder in the repository', 'Give a relative path.']
        : undefined;
    default:
      return undefined;
  }
}

/** One finding for each field that would reach this computer's files, variables or programs. It reads no file. */
export function confinementFindings(spec: LoadedSpec, allowance: Allowance): Finding[] {
  const finding = (path: Path, [says, fix]: Objection): Finding => ({
    code: 'SPEC_CONFINED',
    severity: 'error',
    subject: clusterSubject(spec.cluster.metadata.name),
    message: `${describePath(path)} ${says}.`,
    fix,
    location: spec.locate(path),
  });
  const provider = providerName(spec.cluster.spec);
  const refusal: Objection = ['is not allowed here', `Use one of: ${allowance.providers.join(', ')}.`];
  const providers = allowance.providers.includes(provider) ? [] : [finding(['spec', 'provider', provider], refusal)];
  const fields = [...textsIn(spec.cluster.spec, ['spec'], '')].flatMap(([text, path, field]) => {
    const objection = objectionTo(text, field, spec, allowance);
    return objection ? finding(path, objection) : [];
  });
  return [...providers, ...fields];
}
