import { portable } from '../operations/move/portable.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { ClusterResource } from '../state/secrets-resource.ts';
import { fingerprint } from '../util/fingerprint.ts';
import type { Standing } from './report.ts';

/** Flux puts it on all that it applies. */
const FLUX_LABEL = 'kustomize.toolkit.fluxcd.io/name';

/**
 * How `spec.gitops` stands, if it is set. The controller writes nothing to git: its image has neither git nor flux, and
 * it could overwrite a commit that Flux is about to bring it.
 */
export function gitOpsOf({ metadata }: ClusterResource, record: ClusterRecord): Standing | undefined {
  if (!record.cluster.spec.gitops) return undefined;
  if (metadata.labels?.[FLUX_LABEL])
    return { status: 'True', reason: 'FromGit', message: 'Flux applies this resource.' };
  if (record.gitops?.spec === fingerprint(portable(record).spec))
    return { status: 'True', reason: 'InGit', message: 'This spec has been written to the repository.' };
  const lack = record.gitops ? 'The repository has an earlier spec' : 'spec.gitops has not been carried out';
  const message = `${lack}, and the controller runs no git. Run \`slipway apply ${metadata.name}\` on your computer.`;
  return { status: 'False', reason: 'NotInGit', message };
}
