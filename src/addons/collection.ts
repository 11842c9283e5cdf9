import { SlipwayError } from '../model/error.ts';
import { type Finding, isError, type Location } from '../model/finding.ts';
import type { ReleaseSource } from '../release/release.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { Addon, ClusterSpec } from '../spec/schema.ts';
import { Once } from '../util/once.ts';
import { builtInTypes, minorIn } from './kinds.ts';
import { LOCAL_STORAGE, NAMED } from './named.ts';
import { addonSubject, kindsDefinedBy } from './objects.ts';
import { orderOf, reachable } from './order.ts';
import { renderAddon, type Renderer, type Rendering } from './render.ts';
import type { RenderedAddon } from './stored.ts';
import { validateAddons } from './validate.ts';

export interface Collection {
  readonly renderings: readonly Rendering[];
  readonly findings: readonly Finding[];
}

export const namedAddon = (name: string): Addon => ({
  name,
  values: {},
  valuesFiles: [],
  dependsOn: [],
  enabled: true,
});

/** Local nodes that are given their images by mirrors, and have none for Docker Hub, could not start the provisioner. */
function wantsLocalStorage({ provider, release, registry }: ClusterSpec, source: ReleaseSource): boolean {
  const closed = Object.keys(release.mirrors.registries).length > 0;
  const mirrored = registry.mirrors.some((mirror) => ['*', 'docker.io'].includes(mirror.registry));
  return Boolean(provider.local) && source === 'upstream' && (!closed || mirrored);
}

/** The spec's enabled add-ons, and those that its settings imply. One that is listed takes the place of its namesake. */
export function addonsOf(spec: ClusterSpec, source: ReleaseSource, provided: readonly Addon[] = []): Addon[] {
  const implied = [
    ...(NAMED.has(spec.network.plugin) ? [spec.network.plugin] : []),
    ...(wantsLocalStorage(spec, source) ? [LOCAL_STORAGE] : []),
  ].map(namedAddon);
  const unlisted = [...implied, ...provided].filter(({ name }) => !spec.addons.some((addon) => addon.name === name));
  return [...unlisted, ...spec.addons.filter(({ enabled }) => enabled)];
}

export interface CollectionRequest extends Omit<Renderer, 'types' | 'previous' | 'spec'> {
  readonly spec: ClusterSpec;
  readonly source: ReleaseSource;
  readonly previous: readonly RenderedAddon[];
  /** The provider's. */
  readonly provided?: readonly Addon[] | undefined;
  readonly locate?: LoadedSpec['locate'] | undefined;
}

/** Renders and validates all of a spec's add-ons. One that fails does not keep the others from being checked. */
export async function renderCollection(request: CollectionRequest): Promise<Collection> {
  const { spec, kubernetes } = request;
  const sources = new Map(addonsOf(spec, request.source, request.provided).map((addon) => [addon.name, addon]));
  const builtIn = builtInTypes(minorIn(kubernetes));
  const failures: Finding[] = [];
  const results = new Once<Rendering | undefined>();
  const indexOf = (name: string): number => spec.addons.findIndex((addon) => addon.name === name);
  const causeOf = (name: string): string[] =>
    request.provided?.some((addon) => addon.name === name) ? ['spec', 'provider'] : ['spec', 'network', 'plugin'];
  const placeOf = (name: string): Location | undefined =>
    request.locate?.(indexOf(name) < 0 ? causeOf(name) : ['spec', 'addons', indexOf(name)]);

  const attempt = async (source: Addon): Promise<Rendering | undefined> => {
    const { name } = source;
    // A chart may ask whether the cluster has the kinds of the add-ons that it depends on.
    const needed = source.chart ? reachable(source.dependsOn, (each) => sources.get(each)?.dependsOn ?? []) : [];
    const defined = (await Promise.all([...needed].map(render)))
      .flatMap((rendering) => rendering?.objects ?? [])
      .flatMap(({ object }) => kindsDefinedBy(object));
    const previous = request.previous.find((addon) => addon.name === name);
    try {
      return await renderAddon(source, { ...request, previous, types: [...builtIn, ...defined] });
    } catch (error) {
      if (!(error instanceof SlipwayError) || request.task.signal.aborted) throw error;
      // Nobody asked for the default storage, so a cluster is not refused for the lack of it.
      const optional = (source.optional ?? (name === LOCAL_STORAGE && indexOf(name) < 0)) && !previous;
      for (const finding of error.findings) {
        const location = finding.location?.line ? finding.location : placeOf(name);
        const message = `The add-on ${name} ${optional ? 'is left out' : 'cannot be rendered'}: ${finding.message}`;
        const severity = optional ? 'warning' : 'error';
        failures.push({ ...finding, severity, subject: addonSubject(name), message, ...(location && { location }) });
      }
      return undefined;
    }
  };
  const render = (name: string): Promise<Rendering | undefined> => {
    const source = sources.get(name);
    return results.get(name, async () => source && attempt(source));
  };

  const renderings = (await Promise.all([...sources.keys()].map(render))).flatMap((rendering) => rendering ?? []);
  const flaws = validateAddons(renderings, kubernetes, builtIn);
  const misordered = orderOf(
    renderings.map(({ addon }) => addon),
    spec.network.plugin,
  ).findings;
  const incomplete = failures.some(isError);
  const findings = [
    ...failures,
    ...renderings.flatMap((rendering) => rendering.findings),
    // The definition may be in the add-on that could not be read.
    ...flaws.filter(({ code }) => !(incomplete && code === 'ADDON_KIND_UNKNOWN')),
    ...misordered.map((finding) => ({ ...finding, location: placeOf(finding.subject.name) })),
  ];
  return { renderings, findings };
}
