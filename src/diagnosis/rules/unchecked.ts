import { few } from '../../util/words.ts';
import type { View } from './view.ts';
import { clip, groupBy, unique } from './words.ts';

/** What could not be looked at. Things that were missed for one reason share a sentence. */
export function unchecked({ snapshot, machines, checks, api, now }: View): string[] {
  const gaps = (snapshot.gaps ?? []).filter(({ minor }) => !minor);
  const known = new Set(gaps.map(({ what }) => what));
  const missed = [
    ...gaps,
    ...(snapshot.probes ?? []).flatMap(({ kind, from, outcome, detail = 'it could not run' }) =>
      outcome === 'unknown' ? [{ what: `probe/${kind}/${from}`, reason: detail }] : [],
    ),
    ...[...machines.values()].flatMap(({ name, error }) =>
      error && !known.has(`machine/${name}`) ? [{ what: `machine/${name}`, reason: error }] : [],
    ),
    ...[...checks.values()].flatMap(({ name, status, detail }) =>
      status === 'unknown' ? [{ what: name, reason: detail }] : [],
    ),
  ];
  if (!gaps.some(({ what }) => /^api\b/.test(what))) {
    for (const kind of ['nodes', 'pods'] as const)
      if (!api[kind]) missed.push({ what: `api/${kind}`, reason: 'not in the snapshot' });
  }
  if (Number.isNaN(now)) missed.push({ what: 'ages', reason: 'the snapshot does not say when it was taken' });
  return [...groupBy(missed, ({ reason }) => reason)].map(([reason, group]) =>
    clip(`${few(unique(group.map(({ what }) => what)), 6)}: ${reason}`),
  );
}
