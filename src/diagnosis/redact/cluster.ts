import { type KubeClient, statusOf, withQuery } from '../../kube/client.ts';
import { messageOf } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { configValues, containerValues, type SecretLike, secretValues } from './values.ts';

/** Held in memory only, to be hidden. */
export interface KnownSecrets {
  readonly values: readonly string[];
  /** Where secrets could not be looked for, one sentence each. */
  readonly unread: readonly string[];
}

interface Page {
  readonly items?: readonly SecretLike[] | null;
  readonly metadata?: { readonly continue?: string };
}

interface Source {
  readonly kind: string;
  readonly query?: Readonly<Record<string, string>>;
  valuesIn(items: readonly SecretLike[]): Iterable<string>;
}

const SOURCES: readonly Source[] = [
  // Helm's records are large and compressed, so no log would quote them.
  {
    kind: 'Secrets',
    query: { fieldSelector: 'type!=helm.sh/release.v1' },
    valuesIn: (all) => all.flatMap(secretValues),
  },
  { kind: 'ConfigMaps', valuesIn: (all) => all.flatMap(({ data }) => configValues(data)) },
  // A snapshot has the variables of only some pods, and any pod's may turn up in another's log.
  { kind: 'Pods', valuesIn: containerValues },
];

/** The secrets that a cluster holds. Who may not list them everywhere may still do so in some of `namespaces`. */
export async function clusterSecrets(
  api: KubeClient,
  namespaces: readonly string[],
  signal: AbortSignal,
): Promise<KnownSecrets> {
  const values = new Set<string>();
  const unread: string[] = [];
  const read = async ({ kind, query, valuesIn }: Source, scope: string): Promise<void> => {
    // Page by page, so that only the values stay in memory.
    for (let next: string | undefined = ''; next !== undefined;) {
      const path = withQuery(`/api/v1/${scope}${kind.toLowerCase()}`, {
        ...query,
        limit: '500',
        ...(next && { continue: next }),
      });
      const page: Page = await api.get(path, signal);
      for (const value of valuesIn(page.items ?? [])) values.add(value);
      next = page.metadata?.continue || undefined;
    }
  };
  await Promise.all(
    SOURCES.map((source) =>
      read(source, '').catch(async (error: unknown) => {
        unread.push(`${source.kind} could not all be read: ${signal.aborted ? 'it took too long' : messageOf(error)}`);
        if (statusOf(error) !== 403) return;
        const each = (name: string): Promise<void> => read(source, `namespaces/${encodeURIComponent(name)}/`);
        await mapLimit(namespaces, 8, (name) => each(name).catch(() => undefined));
      }),
    ),
  );
  return { values: [...values], unread: unread.toSorted() };
}
