import { type ContextOptions, createContext } from './cli/context.ts';
import type { Diagnosis } from './model/cause.ts';
import type { Plan, Proof } from './model/results.ts';
import { apply as applyIn } from './operations/apply.ts';
import { diagnoseBundle } from './operations/bundle-diagnosis.ts';
import { doctor as doctorIn } from './operations/doctor.ts';
import { type LoadOptions, loadSpec as loadSpecIn } from './operations/load-spec.ts';
import { plan as planIn } from './operations/plan.ts';
import { verify as verifyIn } from './operations/verify.ts';
import type { LoadedSpec } from './spec/load.ts';

export type { LoadOptions } from './operations/load-spec.ts';
export type { LoadedSpec } from './spec/load.ts';
export type { Cause, Confidence, Diagnosis } from './model/cause.ts';
export type { SlipwayError } from './model/error.ts';
export type { EventBody } from './model/event.ts';
export type { Evidence, Finding, Location, Subject } from './model/finding.ts';
export type { Change, Check, Plan, Proof } from './model/results.ts';
export type { Cluster, ClusterSpec } from './spec/schema.ts';

export type Options = ContextOptions;
export type ApplyRequest = Parameters<typeof applyIn>[1];
export type ApplyResult = Awaited<ReturnType<typeof applyIn>>;
export type VerifyRequest = Parameters<typeof verifyIn>[1];
export type DoctorRequest = NonNullable<Parameters<typeof doctorIn>[1]> | { readonly from: string };

/** Reads a native spec, or a file of EKS Anywhere, KubeOne, Cluster API or CSE, and checks its form. */
export const loadSpec = (path: string, options?: LoadOptions): Promise<LoadedSpec> =>
  loadSpecIn(path, { env: process.env, ...options });

/** Runs the early checks and says what `apply` would change. */
export const plan = (request: ApplyRequest, options?: Options): Promise<Plan> =>
  planIn(createContext(options), request);

/** Creates, resumes or changes a cluster. Disruptive changes are refused unless `options.confirm` agrees to them. */
export const apply = (request: ApplyRequest, options?: Options): Promise<ApplyResult> =>
  applyIn(createContext(options), request);

/** Proves with real traffic that a cluster works. A failed check is a result, not an error. */
export const verify = (request: VerifyRequest, options?: Options): Promise<Proof> =>
  verifyIn(createContext(options), request);

/** Names the root causes in a cluster, or in the support bundle `from`. A broken cluster is a result, not an error. */
export const doctor = (request: DoctorRequest = {}, options?: Options): Promise<Diagnosis> =>
  'from' in request ? diagnoseBundle(createContext(options), request.from) : doctorIn(createContext(options), request);
