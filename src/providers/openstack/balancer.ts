import { SlipwayError } from '../../model/error.ts';
import type { Backend } from '../../guest/driver.ts';
import { type Cloud, intend, obtain, owned, persist, poll } from './cloud.ts';
import { SUBJECT } from './names.ts';
import { BALANCERS, LISTENERS, type LoadBalancer, membersOf, MONITORS, POOLS, type Subnet } from './resources.ts';
import { ANYWHERE, distinct } from './security.ts';
import { API_PORT } from './site.ts';

/** Octavia's default of 50 s would cut quiet watches and `kubectl exec`. */
const IDLE_MS = 3_600_000;

/** A load balancer takes one change at a time. Nothing if it is gone. */
async function atRest(cloud: Cloud, id: string): Promise<LoadBalancer | undefined> {
  let balancer: LoadBalancer | undefined;
  await poll(cloud, async () => {
    balancer = await cloud.api.get(BALANCERS, id, cloud.signal);
    const isBusy = !cloud.looking && balancer?.provisioning_status.startsWith('PENDING');
    return isBusy ? `the load balancer ${balancer?.name} is ${balancer?.provisioning_status}` : undefined;
  });
  return balancer?.provisioning_status === 'DELETED' ? undefined : balancer;
}

async function active(cloud: Cloud, id: string): Promise<LoadBalancer> {
  const balancer = await atRest(cloud, id);
  if (balancer && balancer.provisioning_status !== 'ERROR') return balancer;
  intend(cloud, 'looking at the load balancer');
  throw new SlipwayError(`The API's load balancer ${id} ${balancer ? 'is in the state ERROR' : 'is gone'}.`, {
    code: 'LOAD_BALANCER_FAILED',
    subject: SUBJECT,
    fix: `Octavia tells only the cloud's operator why. Have them fail it over, or run \`openstack loadbalancer delete --cascade ${id}\` and repeat the command.`,
  });
}

export async function removeBalancer(cloud: Cloud, id: string): Promise<void> {
  await persist(cloud, async () => {
    if (await atRest(cloud, id)) await cloud.api.remove(BALANCERS, id, cloud.signal, { cascade: 'true' });
  });
  if (!(await atRest(cloud, id))) return;
  throw new SlipwayError(`Octavia failed to delete the load balancer ${id}.`, {
    code: 'LOAD_BALANCER_FAILED',
    subject: SUBJECT,
    fix: "Repeat the command. If it fails again, ask the cloud's operator.",
  });
}

/** Makes the first part that is missing, and says whether there was one. */
async function extend(cloud: Cloud, balancer: LoadBalancer, subnet: Subnet): Promise<boolean> {
  const { api, signal, settings, context } = cloud;
  const { id, name } = balancer;
  // OVN has no process that could filter or speak HTTP. It keeps the client's address, so the security group filters.
  const isOvn = balancer.provider === 'ovn';
  const ranges = settings.allowedRanges?.api?.filter((range) => !range.includes(':'));
  const allowed = ranges && !isOvn && !ranges.includes(ANYWHERE) ? distinct([...ranges, subnet.cidr]) : undefined;
  const change = async (what: string, make: () => Promise<unknown>): Promise<true> => {
    intend(cloud, `setting up the load balancer's ${what}`);
    await make();
    return true;
  };

  const listener = balancer.listeners[0] && (await api.get(LISTENERS, balancer.listeners[0].id, signal));
  if (!listener) {
    const protocol_port = context.cluster.spec.endpoint?.port ?? API_PORT;
    const timeouts = isOvn ? {} : { timeout_client_data: IDLE_MS, timeout_member_data: IDLE_MS };
    const fields = { name, loadbalancer_id: id, protocol: 'TCP', protocol_port, allowed_cidrs: allowed, ...timeouts };
    return change('listener', () => api.create(LISTENERS, fields, signal));
  }
  if (distinct(listener.allowed_cidrs ?? []).join() !== (allowed ?? []).join())
    return change('ranges', () => api.update(LISTENERS, listener.id, { allowed_cidrs: allowed ?? [] }, signal));
  const pool = listener.default_pool_id && (await api.get(POOLS, listener.default_pool_id, signal));
  if (!pool) {
    const fields = {
      name,
      listener_id: listener.id,
      protocol: 'TCP',
      lb_algorithm: isOvn ? 'SOURCE_IP_PORT' : 'ROUND_ROBIN',
    };
    return change('pool', () => api.create(POOLS, fields, signal));
  }
  if (pool.healthmonitor_id) return false;
  const fields = { name, pool_id: pool.id, type: 'TCP', delay: 3, timeout: 2, max_retries: 1, max_retries_down: 2 };
  return change('health monitor', () => api.create(MONITORS, fields, signal));
}

export async function ensureBalancer(cloud: Cloud, subnet: Subnet, address: string | undefined): Promise<LoadBalancer> {
  const { id } = await obtain(cloud, BALANCERS, {
    name: `${cloud.marks.cluster}-api`,
    vip_subnet_id: subnet.id,
    vip_address: address,
    provider: cloud.settings.loadBalancer?.provider,
  });
  for (;;) {
    const whole = await persist(cloud, async () => {
      const balancer = await active(cloud, id);
      return (await extend(cloud, balancer, subnet)) ? undefined : balancer;
    });
    if (whole) return whole;
  }
}

/** Members that stay are left as they are, with their connections. */
export async function setMembers(cloud: Cloud, backends: readonly Backend[], onlyIfEmpty = false): Promise<void> {
  const { api, signal } = cloud;
  const [found] = (await api.has('load-balancer', signal)) ? await owned(cloud, BALANCERS) : [];
  if (!found) return;
  await persist(cloud, async () => {
    const { listeners } = await active(cloud, found.id);
    const pool = listeners[0] && (await api.get(LISTENERS, listeners[0].id, signal))?.default_pool_id;
    if (!pool) return;
    const kind = membersOf(pool);
    const [has, wanted] = [await api.list(kind, {}, signal), backends].map((list) =>
      list
        .map(({ address }) => address)
        .toSorted()
        .join(),
    );
    if (has === wanted || (onlyIfEmpty && has)) return;
    cloud.progress("setting the load balancer's members");
    const members = backends.map(({ name, address }) => ({ name, address, protocol_port: API_PORT }));
    await api.send({ ...kind, method: 'PUT', json: { members }, purpose: "set the load balancer's members" }, signal);
    await active(cloud, found.id);
  });
}
