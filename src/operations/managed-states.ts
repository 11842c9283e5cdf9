import { type KubeClient, withQuery } from '../kube/client.ts';
import type { Named } from '../kube/objects.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { RECORD_FORMAT } from '../state/record.ts';
import { type Secret, secretName, secretType } from '../state/secrets-object.ts';
import { SecretStore } from '../state/secrets.ts';
import { within } from '../util/deadline.ts';
import { controlPlanesOf } from './roster.ts';
import type { Session } from './session.ts';

const LOOK_MS = 10_000;
const MOST_NAMED = 3;

interface Holdings {
  /** Some of the Secrets with the states of other clusters. */
  readonly others: readonly Secret[];
  /** The Lease that is this command's lock. */
  readonly hasLock: boolean;
}

async function holdingsOf(api: KubeClient, { record, context, name }: Session): Promise<Holdings> {
  const signal = within(context.signal, LOOK_MS);
  const named = async (relation: '=' | '!='): Promise<Secret[]> => {
    const fieldSelector = `type=${secretType('state')},metadata.name${relation}${secretName('state', name)}`;
    const path = withQuery('/api/v1/secrets', { fieldSelector, limit: String(MOST_NAMED) });
    return (await api.get<{ items: Secret[] }>(path, signal)).items;
  };
  const others = await named('!=');
  // A restore brings back the state of a cluster that has managed itself, which is of no use to anybody.
  for (const secret of await named('=')) {
    const { namespace = '' } = secret.metadata;
    const store = new SecretStore(api, namespace, RECORD_FORMAT, { home: context.cacheDirectory, signal });
    if ((await store.read(name).catch(() => undefined))?.value.id !== record.id) others.push(secret);
    const leases = await api.list<Named>(`/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`, signal);
    if (leases.some(({ metadata }) => metadata.uid === context.locked?.copy)) return { others, hasLock: true };
  }
  return { others, hasLock: false };
}

/**
 * Refuses a management cluster that holds the states of others, or the very state that is being worked from. One that
 * is too broken to say may still be deleted.
 */
export async function refuseIfManager(session: Session): Promise<void> {
  const { record, context, name } = session;
  if (record.phase !== 'created' || controlPlanesOf(record).every((machine) => session.outage(machine))) return;
  const subject = clusterSubject(name);
  let holdings: Holdings;
  try {
    holdings = await holdingsOf(await session.clients.endpoint(), session);
  } catch (error) {
    context.signal.throwIfAborted();
    const message = `It is not known whether "${name}" manages other clusters: ${messageOf(error)}`;
    const fix = 'If it does, their states go with it, and `slipway adopt` rebuilds them.';
    context.emit({ type: 'finding', finding: { code: 'API_UNREACHABLE', severity: 'warning', subject, message, fix } });
    return;
  }
  // Behind a proxy with a certificate of its own, nothing else shows that the management cluster is this one.
  if (holdings.hasLock) {
    throw new SlipwayError(`"${name}" is managed by itself, which rules out delete.`, {
      code: 'OWN_CLUSTER',
      subject,
      fix: `Run \`slipway move ${name} --here\` first.`,
    });
  }
  if (holdings.others.length === 0) return;
  const secrets = holdings.others.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`).join(', ');
  throw new SlipwayError(`"${name}" manages other clusters, and holds their only states, such as ${secrets}.`, {
    code: 'CLUSTER_IS_MANAGER',
    subject,
    fix: 'Delete those clusters, or take them elsewhere with `slipway move`. To give one up, delete that Secret.',
  });
}
