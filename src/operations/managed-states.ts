import { withQuery } from '../kube/client.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { type Secret, secretName, secretType } from '../state/secrets-object.ts';
import { within } from '../util/deadline.ts';
import { controlPlanesOf } from './roster.ts';
import type { Session } from './session.ts';

const LOOK_MS = 10_000;
const MOST_NAMED = 3;

/** Refuses a management cluster that holds the states of others. One that is too broken to say may still be deleted. */
export async function refuseIfManager(session: Session): Promise<void> {
  const { record, context, name } = session;
  if (record.phase !== 'created' || controlPlanesOf(record).every((machine) => session.outage(machine))) return;
  const subject = clusterSubject(name);
  // A restore brings back the state of a cluster that has managed itself.
  const fieldSelector = `type=${secretType('state')},metadata.name!=${secretName('state', name)}`;
  const path = withQuery('/api/v1/secrets', { fieldSelector, limit: String(MOST_NAMED) });
  let states: Secret[];
  try {
    const api = await session.clients.endpoint();
    states = (await api.get<{ items: Secret[] }>(path, within(context.signal, LOOK_MS))).items;
  } catch (error) {
    context.signal.throwIfAborted();
    const message = `It is not known whether "${name}" manages other clusters: ${messageOf(error)}`;
    const fix = 'If it does, their states go with it, and `slipway adopt` rebuilds them.';
    context.emit({ type: 'finding', finding: { code: 'API_UNREACHABLE', severity: 'warning', subject, message, fix } });
    return;
  }
  if (states.length === 0) return;
  const secrets = states.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`).join(', ');
  throw new SlipwayError(`"${name}" manages other clusters, and holds their only states, such as ${secrets}.`, {
    code: 'CLUSTER_IS_MANAGER',
    subject,
    fix: 'Delete those clusters, or take them elsewhere with `slipway move`. To give one up, delete that Secret.',
  });
}
