import type { Evidence } from '../../model/finding.ts';
import type { Probe } from '../snapshot.ts';
import { componentLogs } from './components.ts';
import { calledWebhook, type Hook } from './hooks.ts';
import { recentLines } from './logs.ts';
import { lastSeen, type View } from './view.ts';
import { append, groupBy } from './words.ts';

/** A call that failed, and the API server's machine if that is known. */
export interface Failure extends Evidence {
  readonly from?: string;
}

export interface Signs {
  readonly failures: readonly Failure[];
  /** The machines whose API servers got an answer. */
  readonly answered: readonly string[];
  readonly probes: readonly Probe[];
}

/** Errors that others met count only while they are this fresh. */
const FRESH_SECONDS = 30;

/** Gathers what the snapshot says about each webhook. A call made for the snapshot outweighs what others met before. */
export function signsOf(view: View): (hook: Hook) => Signs {
  const checks = groupBy(view.checks.values(), ({ name }) => /^(?:conversion-)?webhook\/([^/]+)\//.exec(name)?.[1]);

  const hops = (['webhook-pod', 'webhook-service', 'webhook-tls'] as const).flatMap(
    (kind) => view.probes.get(kind) ?? [],
  );
  const byService = groupBy(hops, ({ service }) => service);

  const met = new Map<string, Failure[]>();
  const note = (failure: Failure): void => {
    const name = calledWebhook(failure.text);
    if (name) append(met, name, failure);
  };
  for (const event of view.api.events ?? []) {
    if (event.type !== 'Normal' && view.age(lastSeen(event)) < FRESH_SECONDS)
      note({ source: 'event', text: event.message ?? '' });
  }
  const servers = view
    .select('kube-system', { matchLabels: { component: 'kube-apiserver' } })
    .map(({ spec }) => spec.nodeName ?? '');
  for (const from of servers) {
    for (const { message } of recentLines(
      view,
      componentLogs(view, from, 'kube-apiserver'),
      FRESH_SECONDS,
    ).toReversed()) {
      note({ source: `${from}: kube-apiserver log`, text: message, from });
    }
  }

  return ({ name, config: { service } }) => {
    const own = checks.get(name) ?? [];
    const serverOf = (check: string): string => check.slice(check.lastIndexOf('/') + 1);
    const answered = own.filter(({ status }) => status === 'passed').map((check) => serverOf(check.name));
    const failures: Failure[] = own
      .filter(({ status }) => status === 'failed')
      .map((check) => ({ source: 'check', text: check.detail, from: serverOf(check.name) }));
    const tried = answered.length > 0 || failures.length > 0;
    const probes = (byService.get(`${service?.namespace}/${service?.name}`) ?? []).filter(
      ({ kind, webhook = name }) => kind !== 'webhook-tls' || webhook === name,
    );
    return { failures: tried ? failures : (met.get(name) ?? []), answered, probes };
  };
}
