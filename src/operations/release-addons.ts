import { cachedPath } from '../addons/download.ts';
import { NAMED } from '../addons/named.ts';
import { isUrl } from '../addons/render.ts';
import { addonSubject } from '../addons/objects.ts';
import type { Task } from '../engine/step.ts';
import type { Finding } from '../model/finding.ts';
import { attachFiles } from '../spec/attachments.ts';
import { providedAddons } from '../spec/groups.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { ClusterRecord } from '../state/record.ts';
import { imagesOf, renderSpecAddons } from './addons.ts';
import type { Context } from './context.ts';
import { withProxy } from './release-request.ts';

export interface AddonNeeds {
  readonly images: readonly string[];
  /** Paths in the download cache. */
  readonly downloads: readonly string[];
  readonly warnings: readonly Finding[];
}

/** Renders the spec's add-ons to learn what they would fetch. */
export async function addonNeeds(
  context: Context,
  spec: LoadedSpec,
  release: Pick<ClusterRecord, 'version' | 'releaseSource'>,
  task: Task,
): Promise<AddonNeeds> {
  const env = await withProxy((await attachFiles(spec)).cluster.spec, context.env);
  const { addons, warnings } = await renderSpecAddons({ ...context, env }, spec, release, task);
  const downloads = addons.flatMap(({ name, version }) => {
    const path = version && NAMED.get(name)?.path(version);
    return path ? [cachedPath(context.cacheDirectory, path)] : [];
  });
  return { images: imagesOf(addons), downloads, warnings: [...warnings, ...stillRemote(spec), ...leftOut(spec)] };
}

function stillRemote({ cluster, locate }: LoadedSpec): Finding[] {
  return cluster.spec.addons.flatMap(({ name, enabled, manifest, kustomize, chart, repository }, index) => {
    const source = manifest ?? kustomize ?? chart;
    if (!enabled || source === undefined || (repository === undefined && !isUrl(source))) return [];
    return {
      code: 'ADDON_NOT_EXPORTED',
      severity: 'warning',
      subject: addonSubject(name),
      location: locate(['spec', 'addons', index]),
      message: `The archive has the images of ${name}, but \`apply\` will still fetch the add-on itself from its server.`,
      fix: `If that is out of reach there, save it beside the spec${chart ? ' with `helm pull`' : ''} and name the copy.`,
    } as const;
  });
}

/** The provider's add-ons are rendered only for a cluster, so their images are not known here. */
export function leftOut({ cluster: { spec }, locate }: LoadedSpec): Finding[] {
  return providedAddons(spec)
    .filter((name) => !spec.addons.some((addon) => addon.name === name))
    .map((name) => ({
      code: 'ADDON_NOT_EXPORTED',
      severity: 'warning',
      subject: addonSubject(name),
      location: locate(['spec', 'provider']),
      message: `The images of the provider's add-on ${name} are in the archive only if --image names them.`,
      fix: 'Name each with --image, or serve them from a mirror under spec.registry.mirrors.',
    }));
}
