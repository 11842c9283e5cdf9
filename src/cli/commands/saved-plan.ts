import { resolve } from 'node:path';
import { SlipwayError, usageError } from '../../model/error.ts';
import type { Request } from '../../operations/desired.ts';
import {
  type Planned,
  readSavedPlan,
  refuseOtherSpec,
  savedPlanOf,
  writeSavedPlan,
} from '../../operations/saved-plan.ts';
import type { ImportFlags } from '../import-options.ts';
import type { Session } from '../session.ts';
import { readSpec } from './spec-file.ts';

export { refuseToOverwrite } from '../../operations/saved-plan.ts';

type FileFlags = ImportFlags & { readonly file?: string | undefined };

export async function savePlan(out: string, planned: Planned, request: Request, flags: FileFlags): Promise<void> {
  const { file = '-' } = flags;
  const { spec, releaseSource, pruneData, dropGroups, abandonUnreachable, allowRemovedApis } = request;
  const source = spec && { spec, file: file === '-' ? null : resolve(file) };
  const options = { releaseSource, pruneData, dropGroups, abandonUnreachable, allowRemovedApis };
  await writeSavedPlan(out, await savedPlanOf(planned, source, options));
}

/** The request that a saved plan was made from. Its spec is read again, from `file` if one is given. */
export async function requestOfPlan(
  session: Session,
  path: string,
  name: string | undefined,
  flags: FileFlags,
): Promise<Request> {
  const { file } = flags;
  const savedPlan = await readSavedPlan(path);
  if ((name ?? savedPlan.name) !== savedPlan.name) {
    throw usageError(`The plan is for the cluster "${savedPlan.name}", not "${name}".`, 'Leave the name out.');
  }
  const giveFile = 'Give the same spec with -f.';
  const source = file ?? savedPlan.spec?.file;
  if (source === null) throw usageError('The plan was made from standard input.', giveFile);
  const refuseMoved = (error: unknown): never => {
    if (file !== undefined || !(error instanceof SlipwayError) || error.code !== 'FILE_NOT_FOUND') throw error;
    throw usageError(`The plan was made from ${source}, which does not exist here.`, giveFile);
  };
  const spec = source === undefined ? undefined : await readSpec(session, source, flags).catch(refuseMoved);
  await refuseOtherSpec(savedPlan, spec);
  return { ...savedPlan.options, name: savedPlan.name, spec, savedPlan };
}
