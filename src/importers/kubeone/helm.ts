import { isMapping } from '../../util/mapping.ts';
import { parseYaml } from '../../util/yaml.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { nameThatFits } from '../lift.ts';
import { isSecret, pointerTo, type Project, secretInManifest, workingPath } from './project.ts';

/** Inline values, down to the fields that each replace what was there before. */
type Tree = Map<string, Tree | Field>;

function mergeInto(tree: Tree, values: Field): void {
  for (const [key, field] of values.entries()) {
    const old = tree.get(key);
    const branch: Tree = old instanceof Map ? old : new Map();
    tree.set(key, field.node?.kind === 'map' ? branch : field);
    if (field.node?.kind === 'map') mergeInto(branch, field);
  }
}

/** Slipway applies inline values last, so those that a later file overrides have to go. */
function override(tree: Tree, values: unknown): void {
  for (const [key, value] of Object.entries(isMapping(values) ? values : {})) {
    const own = tree.get(key);
    if (own instanceof Map && isMapping(value)) override(own, value);
    else tree.delete(key);
  }
}

function valuesOf(project: Project, entries: Field): Record<string, Draft> {
  const { files, ledger } = project.input;
  const tree: Tree = new Map();
  const valuesFiles = entries
    .settle()
    .items()
    .map((entry) => {
      const field = entry.get('valuesFile');
      const path = field.filled ? workingPath(project, field.peek() ?? '') : undefined;
      const file = path && files.read(path);
      if (file && tree.size > 0) for (const { value } of parseYaml(file.text, file.file)) override(tree, value);
      if (path && !file) {
        const message = `${field.name} names ${field.peek()}, which does not exist.`;
        ledger.need(
          { code: 'FILE_NOT_FOUND', message, fix: 'Run the command in its folder.', location: field.location },
          true,
        );
      }
      mergeInto(tree, entry.get('inline'));
      return path && field.as(path);
    });
  const secretValues: Record<string, Draft> = {};
  const draftOf = (part: Tree | Field, path: readonly (string | number)[], name = String(path.at(-1))): Draft => {
    const pairs = part instanceof Map ? [...part] : part.node?.kind === 'map' ? part.entries() : undefined;
    if (pairs) {
      // In a list of variables, `value` goes by the name beside it.
      const label = part instanceof Map ? undefined : part.get('name').peek();
      return Object.fromEntries(
        pairs.map(([key, each]) => [key, draftOf(each, [...path, key], key === 'value' ? label : key)]),
      );
    }
    const field = part as Field;
    if (field.node?.kind === 'list') return field.items().map((item, index) => draftOf(item, [...path, index]));
    const value = (field.value() ?? null) as Draft;
    // A toleration's `key` is no secret, `existingSecret` only names one, and a number is one only as a password.
    const isMisleading = /^(key$|existing)/.test(name) || (typeof value === 'number' && !/passw/i.test(name));
    if (typeof value === 'boolean' || !isSecret(isMisleading ? '' : name, field.peek() ?? '')) return value;
    secretValues[pointerTo(path)] = secretInManifest(project, field);
    return '';
  };
  const values = draftOf(tree, []);
  return { valuesFiles, values, secretValues: Object.keys(secretValues).length > 0 ? secretValues : undefined };
}

function chartOf(project: Project, release: Field): Record<string, Draft> {
  const [chart, url, repository] = [
    release.get('chart').settle(),
    release.get('chartURL'),
    release.get('repoURL').settle(),
  ];
  if (url.filled) return { chart: url };
  if (!chart.filled) chart.refuse('is a required field', 'Name the chart, or give chartURL.');
  if (repository.filled || !chart.filled || chart.peek()?.includes('://')) return { chart, repository };
  const path = workingPath(project, chart.peek() ?? '');
  return { chart: chart.as(path) };
}

/** Helm releases in their order. One that KubeOne waits for is ready before the next ones start. */
export function releasesOf(project: Project, releases: readonly Field[]): { name: string; draft: Draft }[] {
  const awaited: string[] = [];
  return releases.map((release) => {
    const given = release.get('releaseName').or(release.get('chart'));
    if (release.get('chartURL').filled && !given.filled)
      release.get('releaseName').refuse('is required with chartURL', 'Name the release.');
    if (!release.get('namespace').filled) release.get('namespace').refuse('is a required field', 'Name the namespace.');
    const name = nameThatFits(given.text()?.replace(/\/+$/, '').split('/').at(-1) ?? '', 53);
    if (given.filled && name !== given.peek()) given.note(`gives the release the name "${name}"`, 'Set releaseName.');
    const [username, password] = [release.at('auth.username'), release.at('auth.password')];
    if (username.filled !== password.filled)
      release.get('auth').refuse('needs both a username and a password', 'Add the other.');
    release
      .get('auth')
      .lose(
        'minor',
        'charts are fetched with no login of their own',
        'Use `helm registry login`, or download the chart.',
      );
    if (release.get('insecure').boolean())
      release.get('insecure').lose('minor', "the repository's certificate is verified", 'Download the chart.');
    if (!/^(0s?|5m(0s)?)$/.test(release.get('timeout').text() ?? '0'))
      release.get('timeout').lose('minor', 'add-ons share one deadline', 'Remove it.');
    const draft = release.as({
      name: given.as(name),
      ...chartOf(project, release),
      version: release.get('version'),
      namespace: release.get('namespace'),
      ...valuesOf(project, release.get('values')),
      dependsOn: [...awaited],
    });
    if (release.get('wait').boolean()) awaited.push(name);
    return { name, draft };
  });
}
