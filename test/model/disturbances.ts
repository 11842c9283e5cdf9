// Which moments of a quiet run are disturbed, and how.
import type { Moment } from './command.ts';
import { BETWEEN_STEPS } from './steps.ts';

export const DEEP = Boolean(process.env['SLIPWAY_TEST_DEEP']);

/**
 * A `refused` call has no effect. The others have theirs, and then comes an error that is final (`unconfirmed`), one
 * that Slipway may retry (`dropped`), or Ctrl-C (`interrupted`).
 */
export type Failure = 'refused' | 'unconfirmed' | 'dropped' | 'interrupted';

export interface Sighting extends Moment {
  /** Set if it changed anything: the site as a kill just then would leave it. */
  readonly left?: string;
}

type Strike = readonly [Sighting, Failure];

/** Every step has these going on beside it. */
const BACKGROUND = /keep a copy|keep the cluster's lock/;

const isOwnEffect = ({ id, left }: Sighting) => left !== undefined && !BACKGROUND.test(id);
const isFurtherUpload = ({ id, call }: Sighting) =>
  /^(upload|import an image)$/.test(call?.label ?? '') && !id.endsWith('#1');

/** Of one step's moments. A kill before one effect leaves what a kill after the last one does. */
export function killsAmong(moments: Sighting[]): Sighting[] {
  if (DEEP) return moments.filter(({ left }) => left);
  const effects = moments.filter(isOwnEffect);
  return effects.filter((each) => !isFurtherUpload(each) || each === effects.at(-1));
}

const around = (first: Sighting, last = first): Strike[] => [
  [first, 'refused'],
  [last, 'unconfirmed'],
];

export function failuresAmong(step: string, moments: Sighting[]): Strike[] {
  const calls = moments.filter(({ call }) => call);
  const effects = calls.filter(DEEP ? ({ left }) => left : isOwnEffect);
  const [start, end] = moments.filter(({ call }) => !call);
  // A step that refuses has no end.
  const edges = start ? around(start, end).slice(0, end ? 2 : 1) : [];
  if (!DEEP && step === BETWEEN_STEPS) return effects.flatMap((each) => around(each));
  if (!DEEP && effects.length === 0) return edges;
  if (!DEEP) {
    const writes = effects.slice(0, -1).filter(({ call }) => call!.kind === 'store');
    return [...around(effects[0]!, effects.at(-1)), ...writes.map((each): Strike => [each, 'unconfirmed'])];
  }

  const looks = calls.filter(({ id, left }) => !left && id.endsWith('#1') && step !== 'proof');
  return [
    ...edges,
    ...effects.flatMap((each) => around(each)),
    ...effects.filter(({ call }) => call!.kind !== 'store').map((each): Strike => [each, 'dropped']),
    ...effects.filter(isOwnEffect).map((each): Strike => [each, 'interrupted']),
    ...looks.map((each): Strike => [each, 'refused']),
  ];
}
