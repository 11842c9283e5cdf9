import { type Draft, some } from '../draft.ts';
import type { Field } from '../field.ts';
import { contentsOf } from './contents.ts';
import { durationIn, first } from './fields.ts';
import type { Pool } from './layout.ts';
import type { Context, Machines } from './providers/provider.ts';
import { registrationOf } from './registration.ts';
import { strategyOf } from './rules.ts';

const AUTOSCALER = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group';

function countOf({ count, settings, annotations }: Pool): number {
  const [least, most] = [annotations.get(`${AUTOSCALER}-min-size`), annotations.get(`${AUTOSCALER}-max-size`)];
  most.lose('shape', 'Slipway has no autoscaler, so the group keeps its size', 'Change count when you need to.');
  const replicas = first(settings, 'replicas').integer();
  const floor = least.integer();
  return count ?? replicas ?? (most.filled ? floor : undefined) ?? 1;
}

/** Cluster API never changes a machine in place. */
function rolloutOf(pool: Pool, count: number): Draft {
  const strategy = strategyOf(pool);
  if (strategy.get('type').text() === 'OnDelete')
    strategy
      .get('type')
      .lose('minor', '`apply` replaces machines when their settings change', 'Read the plan before you approve it.');
  const limit = (key: string, round: (value: number) => number): number | undefined => {
    const text = strategy.get('rollingUpdate').get(key).text();
    if (text === undefined) return undefined;
    return text.endsWith('%') ? round((Number.parseInt(text, 10) * count) / 100) : Number(text);
  };
  const [maxSurge, unavailable] = [limit('maxSurge', Math.ceil), limit('maxUnavailable', Math.floor)];
  const drain = first(pool.settings, 'deletion.nodeDrainTimeoutSeconds', 'nodeDrainTimeout');
  for (const key of ['deletion.nodeDeletionTimeoutSeconds', 'nodeDeletionTimeout'])
    first(pool.settings, key).lose('minor', 'Slipway removes a Node together with its machine', 'Remove it.');
  return strategy.as({
    strategy: 'replace',
    maxSurge,
    maxUnavailable: maxSurge === 0 ? unavailable || 1 : unavailable,
    drainTimeout: drain.as(durationIn(drain)),
  });
}

function userOf(user: Field): Draft {
  const rule = user.get('sudo');
  const isFull = /^ALL *= *\(ALL(:ALL)?\) *NOPASSWD: *ALL$/.test(rule.text() ?? '');
  if (!isFull && rule.peek() !== 'false') rule.lose('minor', 'a user gets all of sudo or none, and this one gets none');
  for (const key of ['passwd', 'passwdFrom']) user.get(key).lose('minor', 'users log in with keys only');
  if (user.get('inactive').boolean()) return void user.lose('minor', 'Slipway makes no inactive users');
  const sshAuthorizedKeys = user
    .get('sshAuthorizedKeys')
    .texts()
    .map((key) => key.trim());
  return user.as({ name: user.get('name'), sshAuthorizedKeys, sudo: isFull });
}

/** Azure's templates give etcd a disk of its own, and format the temporary disk. */
function loseDisks(config: Field): void {
  const mounts = config.get('mounts');
  const isForEtcd = mounts.items().every((mount) => mount.texts()[1] === '/var/lib/etcddisk') && mounts.filled;
  for (const field of [config.get('diskSetup'), mounts]) {
    if (isForEtcd) field.lose('minor', "etcd's data stays on the system disk", 'Choose a fast system disk.');
    else
      field.lose('shape', 'Slipway does not partition or mount disks', 'Do that in commands.before of a native spec.');
  }
}

function osOf({ config }: Pool, { image, family, users = [] }: Machines): Draft {
  const format = config.get('format');
  config.get('ignition').lose('shape', 'Slipway does not use Ignition');
  const [named] =
    /ubuntu|debian|rocky|alma|rhel|centos|photon|flatcar|windows/.exec(
      image?.peek()?.split('/').at(-1)?.toLowerCase() ?? '',
    ) ?? [];
  const servers = config.at('ntp.servers').texts();
  return {
    family: family ?? (format.text() === 'ignition' ? format.as('flatcar') : image?.as(named)),
    users: config.get('users').as(some([...users, ...config.get('users').items().map(userOf)])),
    ntpServers: config.at('ntp.enabled').boolean() === false ? undefined : config.get('ntp').as(some(servers)),
  };
}

function zonesOf({ settings }: Pool, { zones = [] }: Machines, { hasCloud }: Context): Draft {
  const given = first(settings, 'failureDomains', 'failureDomain');
  if (!hasCloud) return void given.lose('minor', 'this provider has no zones');
  return given.filled ? given.as(given.node?.kind === 'list' ? given.texts() : [given]) : some(zones);
}

export function groupOf(pool: Pool, machines: Machines, context: Context): Record<string, Draft> {
  const { config, settings } = pool;
  const count = countOf(pool);
  loseDisks(config);
  config.get('verbosity').lose('minor', 'it only sets how much kubeadm logs', 'Remove it.');
  return {
    count: first(settings, 'replicas').as(count),
    machine: pool.machine.as(machines.machine),
    pool: machines.pool,
    zones: zonesOf(pool, machines, context),
    os: osOf(pool, machines),
    ...registrationOf(pool, pool === context.layout.controlPlane, context.hasCloud),
    ...contentsOf(config, context, machines.files),
    rollout: rolloutOf(pool, count),
  };
}
