// The operations that the model disturbs, each with the site that it starts from and what it must bring about.
import type { Scenario } from '../explore.ts';
import { CHANGES } from './changes.ts';
import { RECOVERY } from './recovery.ts';
import { SHAPE } from './shape.ts';
import { TEMPTATIONS } from './temptations.ts';

export const SCENARIOS: Record<string, Scenario> = { ...SHAPE, ...CHANGES, ...RECOVERY, ...TEMPTATIONS };
