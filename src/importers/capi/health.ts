import { durationOf } from '../../util/duration.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { durationIn, first, settle } from './fields.ts';
import type { Layout } from './layout.ts';

type Places = Layout['healthChecks'][number];

function settingsOf(places: Places): Record<string, string | undefined> {
  for (const place of places) settle(place, 'clusterName', 'selector');
  first(places, 'remediation.templateRef', 'remediationTemplate').lose(
    'minor',
    'Slipway repairs a machine only by replacing it',
  );
  const isReadiness = (condition: Field): boolean => /^(Node)?Ready$/.test(condition.get('type').peek() ?? '');
  const conditions = [
    ...first(places, 'checks.unhealthyNodeConditions', 'unhealthyConditions').items(),
    ...first(places, 'checks.unhealthyMachineConditions', 'unhealthyMachineConditions').items(),
  ];
  for (const other of conditions.filter((each) => !isReadiness(each)))
    other.lose('minor', 'Slipway looks only at whether a node is Ready');
  const timeouts = conditions
    .filter(isReadiness)
    .flatMap((each) => durationIn(first(each.settle(), 'timeoutSeconds', 'timeout')) ?? []);
  const startup = first(places, 'checks.nodeStartupTimeoutSeconds', 'nodeStartupTimeout');
  const startupTimeout = durationIn(startup);
  if ((durationOf(startupTimeout ?? '') ?? Infinity) < 30_000)
    startup.refuse('must be at least 30 seconds, or 0', 'Raise it.');
  return {
    unhealthyTimeout: timeouts.toSorted((a, b) => (durationOf(b) ?? 0) - (durationOf(a) ?? 0))[0],
    startupTimeout,
    maxUnhealthy: first(places, 'remediation.triggerIf.unhealthyLessThanOrEqualTo', 'maxUnhealthy').text() ?? '100%',
  };
}

/** `spec.repair` is one setting for all machines, so the first health check gives it. */
export function repairOf(checks: Layout['healthChecks']): Draft {
  const [chosen, ...others] = checks.map((places) => ({
    field: places.find((place) => place.present) ?? places[0],
    settings: settingsOf(places),
  }));
  for (const { field, settings } of others) {
    if (JSON.stringify(settings) !== JSON.stringify(chosen?.settings))
      field.lose('minor', "the first health check's settings hold for all machines", 'Make them alike.');
  }
  return chosen?.field.as(chosen.settings);
}
