import { refuseOnErrors } from '../model/error.ts';
import { type Finding, isError, type Location } from '../model/finding.ts';
import { type LoadedSpec, salvageSpec, versionFinding } from '../spec/load.ts';
import { byPosition, type Path } from '../util/yaml.ts';
import type { Imported } from './index.ts';
import type { Loss, Need } from './ledger.ts';
import { lift, type Lifts, makeFit, type Warn } from './lift.ts';
import { rehearsalOf } from './rehearsal.ts';

export interface Adaptation extends Lifts {
  /** Go on although a field that matters to security or to the cluster's shape is not carried over. */
  readonly acceptLosses?: boolean | undefined;
}

const unaccepted = ({ finding }: Loss): Finding => ({ ...finding, severity: 'error', flags: ['--accept-losses'] });

function isMet({ ofProvider, finding }: Need, lifts: Lifts): boolean {
  const given: Record<string, unknown> = {
    '--cluster-name': lifts.clusterName,
    '--kubernetes-version': lifts.kubernetesVersion,
    '--network-plugin': lifts.networkPlugin,
    '--os-family': lifts.osFamily,
    '--provider': lifts.provider,
  };
  return (ofProvider && lifts.provider === 'local') || given[finding.flags?.[0] ?? ''] !== undefined;
}

/**
 * Applies the command line's lifts and checks the result. What Slipway alone cannot take does not make a file
 * malformed, so it does not fail `validate`: it becomes a blocker, for `plan` to list and `apply` to refuse.
 */
export function adapt(
  { value, originOf, ledger }: Imported,
  { file, directory }: { readonly file: string; readonly directory: string },
  adaptation: Adaptation,
): LoadedSpec {
  const locate = (path: Path): Location => originOf(path)?.location ?? { file };
  const changes: Finding[] = [];
  const warn: Warn = (path, finding) =>
    changes.push({ ...finding, severity: 'warning', subject: { kind: 'File', name: file }, location: locate(path) });
  const rehearses = adaptation.provider === 'local';
  lift(value, adaptation, warn);
  makeFit(value, warn);
  const lifted = rehearses ? rehearsalOf(value, warn) : value;

  const { cluster, findings } = salvageSpec(lifted, file, (path) => ({
    location: locate(path),
    source: originOf(path)?.name,
  }));
  const needs = ledger.needs.filter((need) => !isMet(need, adaptation)).map(({ finding }) => finding);
  if (!cluster) refuseOnErrors([...needs, ...findings], { badInput: true });
  if (!cluster) throw new TypeError('A spec that cannot be read has no error.');

  const blocks = ({ weight }: Loss): boolean => weight !== 'minor' && !rehearses && !adaptation.acceptLosses;
  const unsupported = versionFinding(cluster.spec.kubernetes.version, locate(['spec', 'kubernetes', 'version']));
  const warnings = [
    ...ledger.losses.filter((loss) => !blocks(loss)).map(({ finding }) => finding),
    ...ledger.notes,
    ...changes,
    ...findings.filter((finding) => !isError(finding)),
    ...(unsupported ? [{ ...unsupported, severity: 'warning' as const }] : []),
  ];
  return {
    cluster,
    warnings: warnings.sort(byPosition),
    blockers: [...needs, ...findings.filter(isError), ...ledger.losses.filter(blocks).map(unaccepted)].sort(byPosition),
    directory,
    locate,
  };
}
