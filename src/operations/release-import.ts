import { SlipwayError } from '../model/error.ts';
import { bundlesOf } from '../release/archive/bundles.ts';
import { openArchive } from '../release/archive/format.ts';
import { checkUsable, importArchive } from '../release/archive/import.ts';
import { type Destination, type Pushed, pushImages } from '../release/archive/push.ts';
import { entriesOf } from '../release/entries.ts';
import { hostArchitecture } from '../release/index.ts';
import { isRepositoryName } from '../release/oci/reference.ts';
import type { Architecture, ReleaseSource } from '../release/release.ts';
import { trustedCertificates } from '../release/trust.ts';
import { attachFiles } from '../spec/attachments.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';
import type { Context } from './context.ts';
import { asStep } from './plan.ts';
import { networkOf } from './release-request.ts';
import { readCredential } from './secrets.ts';

export interface PushRequest {
  /** HOST[:PORT][/PREFIX], with http:// in front for a registry without TLS. */
  readonly registry: string;
  readonly caFile?: string | undefined;
  readonly login?: { readonly username: string; readonly passwordEnv: string } | undefined;
}

export interface ImportRequest {
  readonly file: string;
  readonly push?: PushRequest | undefined;
  /** The images are pushed to its mirrors. */
  readonly spec?: LoadedSpec | undefined;
}

export interface Imported {
  readonly source: ReleaseSource;
  readonly version: string;
  readonly architectures: readonly Architecture[];
  /** Present after a push. */
  readonly images?: readonly Pushed[];
}

interface Target {
  readonly destination: Destination;
  readonly env: Environment;
}

const MAX_CA_BYTES = 2 ** 20;

/** Checks an archive, puts it in the cache, and pushes its images if asked to. */
export async function releaseImport(context: Context, { file, push, spec }: ImportRequest): Promise<Imported> {
  const target = push ? await namedTarget(push, context.env) : spec && (await mirrorsOf(spec, context.env));
  if (target?.destination.ca !== undefined) await trustedCertificates(target.destination.ca, context.env);
  const archive = await openArchive(file);
  const { listing } = archive;
  const { source, version, architectures } = listing;
  checkUsable(file, listing);

  const step = { subject: { kind: 'Release', name: version }, timeoutMs: 6 * 3_600_000 };
  await asStep(context, { ...step, id: 'import', title: 'importing' }, (task) =>
    importArchive(context, file, archive, task),
  );
  const { tools } = entriesOf({ source, version, architecture: hostArchitecture() });
  if (!listing.entries.some(({ name }) => name === tools.name)) {
    const here = `${process.platform}/${hostArchitecture()}`;
    const message = `The archive has no kubectl and helm for ${here}, so \`apply\` would try to download them. Export on a ${here} computer.`;
    context.emit({ type: 'note', message });
  }
  if (!target) return { source, version, architectures };
  const images = await asStep(context, { ...step, id: 'push', title: 'pushing' }, async (task) =>
    pushImages(await bundlesOf(context, listing), target.destination, target.env, task),
  );
  return { source, version, architectures, images };
}

async function namedTarget({ registry, caFile, login }: PushRequest, env: Environment): Promise<Target> {
  const text = registry.includes('://') ? registry : `https://${registry}`;
  const url = /^https?:\/\/[^\s@?#/][^\s@?#]*$/.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  const prefix = url?.pathname.replace(/^\/|\/+$/g, '');
  if (!url || (prefix && !isRepositoryName(prefix))) {
    // It is not quoted, since it may hold a password.
    throw new SlipwayError('The address after --push is not that of a registry.', {
      code: 'REGISTRY_INVALID',
      fix: 'Write it as HOST[:PORT][/PREFIX], with the prefix in lower case. A login goes in --username and --password-env.',
      badInput: true,
    });
  }
  const destination = {
    mirrors: { registries: { '*': url.href, [url.host]: url.origin } },
    ca: caFile === undefined ? undefined : decodeText(await readBounded(caFile, MAX_CA_BYTES), caFile),
    registryCredentials: login && {
      [url.host]: { username: login.username, password: await readCredential({ env: login.passwordEnv }, env) },
    },
  };
  return { destination, env };
}

async function mirrorsOf(spec: LoadedSpec, env: Environment): Promise<Target> {
  const network = networkOf(await attachFiles(spec), 'nodes');
  if (Object.keys(network.mirrors?.registries ?? {}).length === 0) {
    throw new SlipwayError('The file names no registry mirror to push to.', {
      code: 'REGISTRY_MISSING',
      location: spec.locate(['spec', 'registry']),
      fix: 'Add spec.registry.mirrors, or leave out -f to import without pushing.',
      badInput: true,
    });
  }
  const open = await network.unlock?.(env);
  return { destination: { ...network, registryCredentials: open?.registryCredentials }, env: open?.env ?? env };
}
