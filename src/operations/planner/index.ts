import type { Step } from '../../engine/step.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Observation } from '../observe.ts';
import { isEstablished } from '../roster.ts';
import { type Orders, planChange } from './change.ts';
import type { Planning } from './common.ts';
import { planCreate } from './create.ts';
import type { Work } from './work.ts';

export type { Orders } from './change.ts';

/** The steps that close the gap between a record and what was observed. With no gap there are none. */
export function planSteps(record: ClusterRecord, seen: Observation, work: Work, orders: Orders): Step[] {
  const made = seen.inventory.machines.filter(({ unfinished }) => !unfinished);
  const states = new Map(made.map(({ name, state }) => [name, state]));
  const planning: Planning = { record, seen, work, stateOf: ({ name }) => states.get(name) };
  return isEstablished(record) ? planChange(planning, orders) : planCreate(planning);
}
