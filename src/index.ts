import { type ContextOptions, createContext } from './cli/context.ts';
import type { Plan, Proof } from './model/results.ts';
import { apply as applyIn } from './operations/apply.ts';
import { plan as planIn } from './operations/plan.ts';
import { verify as verifyIn } from './operations/verify.ts';

export { type LoadedSpec, loadSpec } from './spec/load.ts';
export type { SlipwayError } from './model/error.ts';
export type { EventBody } from './model/event.ts';
export type { Evidence, Finding, Location, Subject } from './model/finding.ts';
export type { Change, Check, Plan, Proof } from './model/results.ts';
export type { Cluster, ClusterSpec } from './spec/schema.ts';

export type Options = ContextOptions;
export type ApplyRequest = Parameters<typeof applyIn>[1];
export type ApplyResult = Awaited<ReturnType<typeof applyIn>>;
export type VerifyRequest = Parameters<typeof verifyIn>[1];

/** Runs the early checks and says what `apply` would change. */
export const plan = (request: ApplyRequest, options?: Options): Promise<Plan> =>
  planIn(createContext(options), request);

/** Creates, resumes or changes a cluster. Disruptive changes are refused unless `options.confirm` agrees to them. */
export const apply = (request: ApplyRequest, options?: Options): Promise<ApplyResult> =>
  applyIn(createContext(options), request);

/** Proves with real traffic that a cluster works. A failed check is a result, not an error. */
export const verify = (request: VerifyRequest, options?: Options): Promise<Proof> =>
  verifyIn(createContext(options), request);
