import type { Cause, Confidence } from '../../model/cause.ts';
import type { Evidence } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import { layerOf } from './codes.ts';
import type { Fault, Part } from './fault.ts';
import { compareWithPeers } from './peers.ts';
import type { View } from './view.ts';
import { append, clip, groupBy, unique } from './words.ts';

const DOUBT: Record<Confidence, number> = { high: 0, medium: 1, low: 2 };
const MOST_EVIDENCE = 8;
/** Of the faults that break one part, only the likeliest few are tried as a parent. */
const CANDIDATES = 4;

const likelier = (a: Fault, b: Fault): number =>
  Number(a.suspect === true) - Number(b.suspect === true) ||
  DOUBT[a.confidence] - DOUBT[b.confidence] ||
  layerOf(a.code) - layerOf(b.code);

/** The same fault on another node explains nothing. */
const isTwin = (a: Fault, b: Fault): boolean =>
  a.code === b.code && a.subject.kind === b.subject.kind && a.node !== b.node;

/** Hangs each fault under the nearest one that breaks something it needs, a certain one before a suspect. */
function findParents(faults: readonly Fault[]): Map<Fault, Fault> {
  const broken = new Map<string, Fault[]>();
  for (const fault of faults.toSorted(likelier)) {
    for (const part of fault.breaks ?? []) {
      for (const key of [part, part.replace(/\/[^/]*/, '/*')]) {
        if ((broken.get(key)?.length ?? 0) < CANDIDATES) append(broken, key, fault);
      }
    }
  }
  const parents = new Map<Fault, Fault>();
  const descendsFrom = (fault: Fault | undefined, ancestor: Fault): boolean => {
    for (let at = fault; at; at = parents.get(at)) if (at === ancestor) return true;
    return false;
  };
  // Upper layers choose first, so where two faults need each other, the lower one stays the cause.
  for (const fault of faults.toSorted((a, b) => layerOf(b.code) - layerOf(a.code))) {
    const candidates = (fault.needs ?? [])
      .flatMap((part: Part) => broken.get(part) ?? [])
      .filter((other) => !descendsFrom(other, fault) && !isTwin(other, fault));
    const parent = candidates.find(({ suspect }) => !suspect) ?? candidates[0];
    if (parent) parents.set(fault, parent);
  }
  return parents;
}

const nodesOf = (faults: readonly Fault[]): string[] => unique(faults.flatMap(({ node }) => node ?? [])).sort();

const isEverywhere = (view: View, nodes: readonly string[]): boolean =>
  nodes.length > 1 && nodes.length >= (view.nodes.size || view.machines.size);

const summaryOf = ({ summary }: Fault, where: string): string =>
  typeof summary === 'string' ? summary : summary(where);

/** The longest chain of effects, and then all others in one last entry. */
function describeEffects(view: View, roots: readonly Fault[], children: ReadonlyMap<Fault, Fault[]>): string[] {
  const chains = new Map<Fault, readonly string[]>(roots.map((root) => [root, []]));
  let longest: readonly string[] = [];
  let weight = 0;
  for (const [fault, chain] of chains) {
    // Of chains of one length, the one that reaches furthest up is what the user saw.
    const own = chain.length * 100 + layerOf(fault.code) * 2 + Number(!fault.suspect);
    if (fault.effect && own > weight) [longest, weight] = [chain, own];
    for (const child of children.get(fault) ?? []) {
      chains.set(child, child.effect && !chain.includes(child.effect) ? [...chain, child.effect] : chain);
    }
  }
  const effects = groupBy([...chains.keys()].slice(roots.length), ({ effect }) => effect);
  const home = nodesOf(roots).join();
  const phrase = (effect: string): string => {
    const nodes = nodesOf(effects.get(effect)?.filter(({ subject }) => /^(Machine|Node)$/.test(subject.kind)) ?? []);
    return clip(
      nodes.length === 0 || nodes.join() === home || isEverywhere(view, nodes) ? effect : `${effect} on ${few(nodes)}`,
    );
  };
  const others = [...effects]
    .filter(([effect, faults]) => !longest.includes(effect) && faults.some(({ suspect }) => !suspect))
    .map(([effect]) => phrase(effect));
  const [first, ...rest] = unique(roots.flatMap(({ consequence }) => consequence ?? []));
  const also = [...rest, ...others];
  return [
    ...(first ? [clip(first)] : []),
    ...longest.map(phrase),
    ...(also.length > 0 ? [clip(`also: ${few(also, 4, '; ')}`)] : []),
  ];
}

function tidy(evidence: readonly (Evidence | undefined)[]): Evidence[] {
  const seen = new Map<string, Evidence>();
  for (const item of evidence) {
    if (item && !seen.has(item.source + item.text))
      seen.set(item.source + item.text, { source: clip(item.source), text: clip(item.text) });
  }
  return [...seen.values()].slice(0, MOST_EVIDENCE);
}

function toCause(view: View, roots: Fault[], children: ReadonlyMap<Fault, Fault[]>, sick: ReadonlySet<string>): Cause {
  const [first, second] = roots.sort((a, b) => likelier(a, b) || (a.node ?? '').localeCompare(b.node ?? '')) as [
    Fault,
    ...Fault[],
  ];
  const nodes = nodesOf(roots);
  const differences = first.compare && first.node ? compareWithPeers(view, first, first.node, sick) : undefined;
  const summary = summaryOf(first, isEverywhere(view, nodes) ? 'every node' : few(nodes) || 'no node');
  // A suspect is only as good as the failure that it explains, so that is shown too.
  const symptom = first.suspect ? children.get(first)?.find(({ suspect }) => !suspect) : undefined;
  return {
    code: first.code,
    summary: clip(differences?.sentence ? `${summary} ${differences.sentence}` : summary, 700),
    subject: first.subject,
    confidence: first.confidence,
    evidence: tidy([
      ...first.evidence,
      ...(differences?.evidence ?? []),
      symptom?.evidence.find(Boolean),
      symptom?.evidence.findLast(Boolean),
      second?.evidence[0]?.source === first.evidence[0]?.source ? undefined : second?.evidence[0],
    ]),
    fix: clip(first.fix),
    effects: describeEffects(view, roots, children),
    ...(first.permanent && { permanent: true }),
  };
}

/** Reports the deepest broken things once each, with their effects folded under them. */
export function fold(view: View, faults: readonly Fault[]): Cause[] {
  const parents = findParents(faults);
  const children = groupBy(faults, (fault) => parents.get(fault));
  const real = new Set<Fault>();
  const certain = faults.filter(({ suspect }) => !suspect);
  for (const fault of certain.length > 0 ? certain : faults.filter(({ lastResort }) => lastResort)) {
    for (let at: Fault | undefined = fault; at && !real.has(at); at = parents.get(at)) real.add(at);
  }
  const alike = groupBy(faults, (fault) =>
    parents.has(fault) ? undefined : `${fault.code} ${fault.group ?? summaryOf(fault, '')}`,
  );
  const groups = [...alike.values()].filter((roots) => roots.some((root) => real.has(root)));
  const sick = new Set(nodesOf(groups.flat().filter(({ compare }) => compare)));
  const ranked = groups.map((roots) => ({
    cause: toCause(view, roots, children, sick),
    layer: layerOf((roots[0] as Fault).code),
  }));
  const isGuess = ({ confidence }: Cause): number => Number(confidence === 'low');
  return ranked
    .sort(
      ({ cause: a, layer: x }, { cause: b, layer: y }) =>
        isGuess(a) - isGuess(b) ||
        x - y ||
        b.effects.length - a.effects.length ||
        DOUBT[a.confidence] - DOUBT[b.confidence] ||
        a.summary.localeCompare(b.summary),
    )
    .map(({ cause }) => cause);
}
