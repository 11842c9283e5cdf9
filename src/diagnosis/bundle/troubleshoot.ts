import type { Diagnosis } from '../../model/cause.ts';
import type { Kind } from './layout.ts';

/** The diagnosis as troubleshoot.sh's `analysis.json`. */
export function analysisOf({ causes, unchecked }: Diagnosis): object[] {
  const result = (title: string, detail: string, severity: 'error' | 'warn'): object => {
    const name = title.toLowerCase().replace(/[^a-z\d]+/g, '.');
    return { name, insight: { name, primary: title, detail, severity }, severity, analyzerSpec: '' };
  };
  return [
    ...causes.map(({ code, summary, fix, subject }) => ({
      ...result(code, `${summary}\n${fix}`, 'error'),
      error: summary,
      involvedObject: subject,
    })),
    ...unchecked.map((sentence) => result('Unchecked', sentence, 'warn')),
  ];
}

const pluralOf = (kind: string): string => `${kind.toLowerCase().replace(/y$/, 'ie').replace(/ss$/, 'sse')}s`;

/** `groups.json` and `resources.json`, from which sbctl answers kubectl's discovery. */
export function discoveryOf(kinds: readonly Kind[]): { groups: object[]; resources: object[] } {
  const groupVersions = [...new Set(kinds.map(({ apiVersion }) => apiVersion))];
  return {
    groups: groupVersions.map((groupVersion) => {
      const [version, name = ''] = groupVersion.split('/').toReversed();
      return { name, versions: [{ groupVersion, version }], preferredVersion: { groupVersion, version } };
    }),
    resources: groupVersions.map((groupVersion) => ({
      kind: 'APIResourceList',
      // sbctl knows the core group by the lack of this field.
      ...(groupVersion !== 'v1' && { apiVersion: 'v1' }),
      groupVersion,
      resources: kinds
        .filter(({ apiVersion }) => apiVersion === groupVersion)
        .map(({ kind, namespaced }) => ({
          name: pluralOf(kind),
          singularName: kind.toLowerCase(),
          namespaced,
          kind,
          verbs: ['get', 'list'],
        })),
    })),
  };
}
