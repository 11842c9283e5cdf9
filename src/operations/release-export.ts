import { refuseOnErrors } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { ensureAge, needsAge } from '../release/age.ts';
import { checkDestination, listingOf, writeArchive } from '../release/archive/export.ts';
import { pullImages } from '../release/archive/pull.ts';
import { describeRelease, checkRelease, ensureRelease, hostArchitecture, preferCached } from '../release/index.ts';
import { PACKAGES_REPOSITORY } from '../release/catalog.ts';
import { ensureInstaller } from '../release/installer/index.ts';
import { requireReference } from '../release/oci/reference.ts';
import type { Architecture, ReleaseSource } from '../release/release.ts';
import { attachFiles } from '../spec/attachments.ts';
import { providerName } from '../spec/groups.ts';
import { defaultCluster, type LoadedSpec } from '../spec/load.ts';
import type { Context } from './context.ts';
import { tagsAtHand } from './image-tags.ts';
import { asStep } from './plan.ts';
import { addonNeeds } from './release-addons.ts';
import { releaseRequest } from './release-request.ts';

export interface ExportRequest {
  readonly to: string;
  readonly version?: string | undefined;
  readonly source?: ReleaseSource | undefined;
  readonly architectures?: readonly Architecture[] | undefined;
  /** Besides those of the spec's add-ons. */
  readonly images?: readonly string[] | undefined;
  readonly spec?: LoadedSpec | undefined;
}

export interface Exported {
  readonly file: string;
  readonly size: number;
  readonly source: ReleaseSource;
  readonly version: string;
  readonly architectures: readonly Architecture[];
  /** Besides the release's own. */
  readonly images: readonly string[];
  readonly warnings: readonly Finding[];
}

/** Writes one file with all that `apply` would otherwise fetch. */
export async function releaseExport(context: Context, wanted: ExportRequest): Promise<Exported> {
  const { to: file, spec } = wanted;
  const named = (wanted.images ?? []).map(requireReference);
  await checkDestination(file);
  const { cluster, attachments } = spec
    ? await attachFiles(spec)
    : { cluster: defaultCluster('release'), attachments: {} };
  const { source, version } = await preferCached(context, {
    source: wanted.source ?? cluster.spec.release.source,
    version: wanted.version ?? cluster.spec.kubernetes.version,
    local: providerName(cluster.spec) === 'local',
  });
  const architectures = [...new Set(wanted.architectures?.length ? wanted.architectures : [hostArchitecture()])];
  const record = { cluster, attachments, version, releaseSource: source };
  // Without a spec, or where the provider may choose one, nobody knows yet whether there will be a floating address.
  const mayFloat = !spec || ['openstack', 'cloudDirector'].includes(providerName(cluster.spec));
  const requests = architectures.map((name) => ({
    ...releaseRequest(record, name),
    ...(mayFloat && { kubeVip: true }),
  }));
  const message = `Exporting Kubernetes ${version} for ${architectures.join(' and ')} from the ${source} source.`;
  context.emit({ type: 'note', message });
  refuseOnErrors((await Promise.all(requests.map((request) => checkRelease(context, request, context.signal)))).flat());

  const step = {
    id: 'export',
    title: 'exporting',
    subject: { kind: 'Release', name: version },
    timeoutMs: 6 * 3_600_000,
  };
  return asStep(context, step, async (task) => {
    const addons = spec
      ? await addonNeeds(context, spec, { version, releaseSource: source }, task)
      : { images: [], downloads: [], warnings: [] };
    const own = new Set(
      Object.values(describeRelease(source, version, await tagsAtHand(context, source, version)).references),
    );
    const all = [...addons.images.map(requireReference), ...named];
    const references = [...new Map(all.map((reference) => [reference.canonical, reference])).values()].filter(
      ({ host, canonical }) => host !== PACKAGES_REPOSITORY && !own.has(canonical),
    );
    for (const request of requests) await pullImages(context, request, references, task);
    for (const request of requests) await ensureRelease(context, request, task);
    const age = needsAge(cluster.spec);
    for (const request of age ? requests : []) await ensureAge(context, request, task);
    const installer = providerName(cluster.spec) === 'metal';
    if (installer) await ensureInstaller(context, requests[0] ?? {}, task);
    const images = references.map(({ canonical }) => canonical).sort();
    const { nodeBase = false, kubeVip } = requests[0] ?? {};
    const selection = {
      source,
      version,
      architectures,
      nodeBase,
      kubeVip,
      age,
      installer,
      images,
      downloads: addons.downloads,
    };
    const size = await writeArchive(file, await listingOf(context, selection), task);
    return { file, size, source, version, architectures, images, warnings: addons.warnings };
  });
}
