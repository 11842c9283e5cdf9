import type { ProviderContext } from '../provider.ts';
import { spareAddress } from './floating.ts';
import type { Choices, Front } from './front.ts';
import type { Gateway } from './gateway.ts';
import { failure, fault, FIELD, settingsOf } from './settings.ts';
import type { Site } from './site.ts';

const KEYS = { api: 'address/api', ssh: 'address/ssh', floating: 'address/floating', balanced: 'balanced' } as const;

/** A NAT rule cannot share the address of a virtual service. */
const sshSharesAddress = (front: Front): boolean => front.translated;

/** Undefined until all that the spec calls for has been chosen. */
export function recalledChoices(context: ProviderContext, front: Front): Choices | undefined {
  const { api, ssh, floating } = known(context, front);
  const complete = context.recall(KEYS.balanced) && (api || !front.outside) && (ssh || !front.forwardsSsh);
  return complete ? { api, ssh, floating } : undefined;
}

function known(context: ProviderContext, front: Front): Choices {
  const api = front.outside ? (front.outer ?? context.recall(KEYS.api)) : undefined;
  const { externalAddress } = settingsOf(context);
  const apart = (externalAddress === api ? undefined : externalAddress) ?? context.recall(KEYS.ssh);
  return {
    api,
    ssh: front.forwardsSsh ? (sshSharesAddress(front) ? api : apart) : undefined,
    floating: context.recall(KEYS.floating),
  };
}

/** The load balancer is where every node finds the API, so it cannot come or go. */
function requireSameFront(context: ProviderContext, front: Front): void {
  const [was, api] = [context.recall(KEYS.balanced), context.recall(KEYS.api)];
  const moved = front.balanced && !front.inner && api && front.outer && api !== front.outer;
  if (was === undefined || (was === shapeOf(front) && !moved)) return;
  const message = `${FIELD}.loadBalancer and its address cannot change: every node and kubeconfig points at the endpoint.`;
  throw failure(fault('FIELD_IMMUTABLE', message, 'Undo the edit, or delete the cluster and create it anew.'));
}

const shapeOf = ({ balanced, inner, translated }: Front): string =>
  balanced ? (!inner && translated ? 'one-arm' : 'yes') : 'no';

/** Keeps what was chosen before. Changes nothing. */
export async function chooseAddresses(
  site: Site,
  front: Front,
  gateway: () => Promise<Gateway>,
  signal: AbortSignal,
): Promise<Choices> {
  const { context, directory } = site;
  const { endpoint, controlPlane } = context.cluster.spec;
  requireSameFront(context, front);
  let { api, ssh, floating } = known(context, front);
  const lacking = [front.outside && !api, front.forwardsSsh && !ssh && !sshSharesAddress(front)];
  const count = lacking.filter(Boolean).length;
  if (count > 0) {
    const range = settingsOf(context).loadBalancer?.subnet;
    const edge = await gateway();
    const free = (await edge.freeAddresses(count + 1, range, signal)).filter(
      (address) => address !== api && address !== ssh,
    );
    if (free.length < count) {
      const message = `The edge gateway "${edge.edge.name}" has ${free.length} free addresses${range ? ` in ${range}` : ''}, and the cluster needs ${count}.`;
      const fix = `Have more allocated to it. With IP spaces, request a floating IP and name it in ${FIELD}.externalAddress.`;
      throw failure(fault('GATEWAY_ADDRESSES_EXHAUSTED', message, fix));
    }
    if (lacking[0]) api = free.shift();
    if (lacking[1]) ssh = free.shift();
  }
  if (front.forwardsSsh && sshSharesAddress(front)) ssh = api;
  const isNew = !context.recall(KEYS.balanced) && !context.requests().some(({ identity }) => identity);
  if (isNew && !endpoint && !front.balanced && !controlPlane.hosts)
    floating ??= await spareAddress(site, await directory.clusterNetwork(signal), signal);
  return { api, ssh, floating };
}

export async function rememberChoices(context: ProviderContext, front: Front, choices: Choices): Promise<void> {
  const { api = '', ssh = '', floating = '' } = choices;
  await context.remember(KEYS.api, api);
  await context.remember(KEYS.ssh, sshSharesAddress(front) ? '' : ssh);
  await context.remember(KEYS.floating, floating);
  await context.remember(KEYS.balanced, shapeOf(front));
}
