import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../kube/objects.ts';
import { describeSubject, type Finding, type Severity } from '../model/finding.ts';
import { didYouMean } from '../util/suggest.ts';
import { quoted } from '../util/text.ts';
import type { Path } from '../util/yaml.ts';
import { minorIn, removedIn, stableVersionOf, typeOf } from './kinds.ts';
import {
  at,
  isHelmHook,
  keyOf,
  kindsDefinedBy,
  listAt,
  type Located,
  mapAt,
  referenceTo,
  subjectOf,
} from './objects.ts';
import type { Rendering } from './render.ts';
import type { RenderedAddon } from './stored.ts';
import { containersOf, imageFault, podSpecPath } from './workloads.ts';

/** Something wrong with one object. `says` follows the object's name. */
export interface Flaw {
  readonly code: Uppercase<string>;
  readonly severity?: Severity;
  readonly path: Path;
  readonly says: string;
  readonly fix: string;
}

export function findingAbout(addon: RenderedAddon, { object, locate }: Located, flaw: Flaw): Finding {
  const { code, severity = 'error', path, says, fix } = flaw;
  const subject = subjectOf(referenceTo(object, addon.namespace));
  const location = locate(path);
  const message = `${describeSubject(subject)} in the add-on ${addon.name} ${says}.`;
  return { code, severity, subject, message, fix, ...(location && { location }) };
}

/** What the API server or a kubelet would refuse, in all the add-ons together. `served` is what the cluster has. */
export function validateAddons(
  renderings: readonly Rendering[],
  kubernetes: string,
  served: readonly string[],
): Finding[] {
  const all = renderings.flatMap(({ addon, objects }) => objects.map((located) => ({ addon, located })));
  const known = new Set([...served, ...all.flatMap(({ located }) => kindsDefinedBy(located.object))]);
  const owners = new Map<string, (typeof all)[number]>();
  return all.flatMap((entry) => {
    const { addon, located } = entry;
    const { object } = located;
    const flaws = [
      ...typeFlaws(object, addon, kubernetes, known),
      ...imageFlaws(object, addon),
      ...selectorFlaws(object),
      ...textFlaws(object),
      ...nameFlaws(object),
    ];
    const key = keyOf(referenceTo(object, addon.namespace));
    const first = owners.get(key);
    // A chart may have one hook for installing and its namesake for upgrading.
    const hook = addon.chart && isHelmHook(object);
    if (!hook && !first) owners.set(key, entry);
    else if (!hook && first && !isSharedNamespace(object, first.located.object)) {
      flaws.push(duplicate(first.addon, first.located));
    }
    return flaws.map((flaw) => findingAbout(addon, located, flaw));
  });
}

const isSharedNamespace = (object: KubeObject, first: KubeObject): boolean =>
  object.kind === 'Namespace' && isDeepStrictEqual(object, first);

function duplicate(addon: RenderedAddon, first: Located): Flaw {
  const place = first.locate([]);
  const where = place ? ` (${place.file}${place.line ? `:${place.line}` : ''})` : '';
  return {
    code: 'ADDON_DUPLICATE',
    path: ['metadata', 'name'],
    says: `is already in the add-on ${addon.name}${where}`,
    fix: 'Keep one of the two.',
  };
}

function* typeFlaws(
  object: KubeObject,
  addon: RenderedAddon,
  kubernetes: string,
  known: ReadonlySet<string>,
): Generator<Flaw> {
  const { apiVersion, kind } = object;
  if (known.has(typeOf(object))) return;
  const [removed = Infinity, stable] = [removedIn(object), stableVersionOf(kind)];
  const instead = stable && stable !== apiVersion ? `Use apiVersion ${stable}` : undefined;
  if (removed <= minorIn(kubernetes)) {
    yield {
      code: 'ADDON_API_REMOVED',
      severity: addon.chart?.adaptive ? 'warning' : 'error',
      path: ['apiVersion'],
      says: `uses ${apiVersion}, which Kubernetes removed in 1.${removed}, and the cluster has ${kubernetes}`,
      fix: `${instead ?? 'Remove the object'}, or take a newer version of the add-on.`,
    };
  } else if (removed === Infinity) {
    const siblings = [...known].filter((type) => type.startsWith(`${apiVersion}/`));
    const hint = didYouMean(
      kind,
      siblings.map((type) => type.slice(apiVersion.length + 1)),
    );
    yield {
      code: 'ADDON_KIND_UNKNOWN',
      severity: 'warning',
      path: ['kind'],
      says: `is of a kind in ${apiVersion} that neither Kubernetes nor any add-on defines`,
      fix: `${hint}${instead ?? 'Add its CustomResourceDefinition'}, unless something else in the cluster serves it.`,
    };
  }
}

function* imageFlaws(object: KubeObject, { chart }: RenderedAddon): Generator<Flaw> {
  const spec = podSpecPath(object);
  if (spec && listAt(object, ...spec, 'containers').length === 0) {
    const fix = `List them under ${spec.join('.')}.containers, and check the indentation.`;
    yield { code: 'ADDON_OBJECT_INVALID', path: spec, says: 'has no containers', fix };
  }
  for (const { container, path } of containersOf(object)) {
    const image = at(container, 'image') ?? '';
    const which = `${path.includes('initContainers') ? 'init container' : 'container'} ${quoted(String(at(container, 'name') ?? ''))}`;
    const about = {
      path: [...path, 'image'],
      fix: chart ? 'Set the value that the template makes this image from.' : 'Write it as registry/name:tag.',
    };
    const fault = typeof image === 'string' ? imageFault(image) : 'it is not text';
    if (String(image).trim() === '')
      yield { ...about, code: 'ADDON_IMAGE_EMPTY', says: `has an empty image in ${which}` };
    else if (fault) {
      const shown = quoted(typeof image === 'string' ? image : JSON.stringify(image));
      yield { ...about, code: 'ADDON_IMAGE_INVALID', says: `has the image ${shown} in ${which}: ${fault}` };
    }
  }
}

function* selectorFlaws(object: KubeObject): Generator<Flaw> {
  if (object.apiVersion !== 'apps/v1' || !podSpecPath(object)) return;
  const path = ['spec', 'selector'];
  const labels = mapAt(object, 'spec', 'template', 'metadata', 'labels');
  const terms = [
    ...Object.entries(mapAt(object, ...path, 'matchLabels')).map(([key, value]) => ({
      key,
      operator: 'In',
      values: [value],
    })),
    ...listAt(object, ...path, 'matchExpressions'),
  ];
  const about = {
    code: 'ADDON_SELECTOR',
    path,
    fix: 'Give spec.selector and the pod template the same labels.',
  } as const;
  if (terms.length === 0) yield { ...about, says: 'has no selector' };
  for (const term of terms) {
    const [key, operator] = [String(at(term, 'key')), at(term, 'operator')];
    const value = at(labels, key);
    const holds =
      operator === 'In' || operator === 'NotIn' ? listAt(term, 'values').includes(value) : value !== undefined;
    if (holds === (operator === 'In' || operator === 'Exists')) continue;
    const has = value === undefined ? 'lacks it' : `has ${quoted(String(value))}`;
    yield { ...about, says: `does not select its own pods: for the label ${quoted(key)}, the template ${has}` };
  }
}

/** YAML reads `on`, `no` and `1.10` as something other than text, which the API then refuses. */
function* textFlaws(object: KubeObject): Generator<Flaw> {
  const template = podSpecPath(object)?.slice(0, -1) ?? [];
  const maps: Path[] = [
    ...(template.length > 0 ? [[], template] : [[]]).flatMap((holder) =>
      ['labels', 'annotations'].map((field) => [...holder, 'metadata', field]),
    ),
    ...(typeOf(object) === 'v1/ConfigMap' || typeOf(object) === 'v1/Secret' ? [['data'], ['stringData']] : []),
  ];
  const paths = [
    ...maps.flatMap((path) => Object.keys(mapAt(object, ...path)).map((key) => [...path, key])),
    ...containersOf(object).flatMap(({ container, path }) =>
      listAt(container, 'env').map((_, index) => [...path, 'env', index, 'value']),
    ),
  ];
  for (const path of paths.filter((each) => typeof (at(object, ...each) ?? '') !== 'string')) {
    const says = `has something other than text in ${quoted(path.slice(-4).join('.'))}`;
    yield { code: 'ADDON_OBJECT_INVALID', path, says, fix: 'Put the value in quotes.' };
  }
}

/** Each kind has its own rule, but only those of access control take any text. */
function* nameFlaws({ apiVersion, metadata }: KubeObject): Generator<Flaw> {
  if (apiVersion.startsWith('rbac.authorization.k8s.io/') || /^[\w.:-]+$/.test(metadata.name)) return;
  const fix = 'Use lower-case letters from a to z, digits, "-" and ".".';
  yield { code: 'ADDON_OBJECT_INVALID', path: ['metadata', 'name'], says: 'has a name that Kubernetes refuses', fix };
}
