import * as z from 'zod';
import { type Answer, byId, type Call, drop, refuse, type Route, type Row, type State, valid } from './state.ts';

const since = <T extends z.ZodType>(version: number, { microversion }: Call, schema: T) =>
  (microversion >= version ? schema : z.never({ error: 'Additional properties are not allowed' })).optional();

const serverBody = (call: Call) =>
  z.strictObject({
    server: z.strictObject({
      name: z.string().min(1).max(255),
      flavorRef: z.string().min(1),
      imageRef: z.union([z.uuid(), z.literal('')]).optional(),
      networks: z.array(z.strictObject({ port: z.uuid() })).min(1),
      metadata: z.record(z.string().regex(/^[-\w:. ]{1,255}$/), z.string().max(255)).default({}),
      tags: since(52, call, z.array(z.string().regex(/^[^,/]{1,60}$/)).max(50)),
      user_data: z.base64().max(65_535).optional(),
      config_drive: z.boolean().optional(),
      key_name: z.string().optional(),
      availability_zone: z.string().optional(),
      block_device_mapping_v2: z
        .array(
          z.strictObject({
            boot_index: z.int(),
            source_type: z.enum(['image', 'blank']),
            destination_type: z.enum(['local', 'volume']),
            uuid: z.uuid().optional(),
            volume_size: z.int().min(1).optional(),
            volume_type: since(67, call, z.string()),
            delete_on_termination: z.boolean().default(false),
            tag: since(42, call, z.string().regex(/^[^,/]{1,60}$/)),
          }),
        )
        .default([]),
    }),
    'os:scheduler_hints': z.strictObject({ group: z.uuid() }).optional(),
  });

const bad = (message: string): never => refuse(400, 'badRequest', message);
const sum = (rows: Row[], of: (row: Row) => number) => rows.reduce((total, row) => total + of(row), 0);

export const usage = (state: State) => ({
  instances: state.rows.servers.length,
  cores: sum(state.rows.servers, ({ flavor }) => flavor.vcpus),
  ram: sum(state.rows.servers, ({ flavor }) => flavor.ram),
  volumes: state.rows.volumes.length,
  gigabytes: sum(state.rows.volumes, ({ size }) => size),
});

function checkBoot(state: State, { imageRef, block_device_mapping_v2: disks }: Row, flavor: Row): void {
  const root = disks.find((disk: Row) => disk.boot_index === 0);
  if (disks.length > 0 && !root) bad('Block Device Mapping is Invalid: Boot sequence is not valid.');
  if (root?.destination_type === 'volume' && imageRef)
    bad('Block Device Mapping is Invalid: Boot sequence is not valid.');
  const image = byId(state.rows.images, 'Image', imageRef || root?.uuid, 400);
  if (image.status !== 'active') bad(`Image ${image.id} is not active.`);
  if (flavor.ram < image.min_ram) bad("Flavor's memory is too small for requested image.");
  if (imageRef && flavor.disk === 0)
    refuse(403, 'forbidden', 'Only volume-backed servers are allowed for flavors with zero disk.');
  if ((imageRef ? flavor.disk : root.volume_size) < image.min_disk)
    bad('The disk is smaller than the minimum size specified in image metadata.');
  for (const { destination_type, volume_size, volume_type } of disks) {
    if (destination_type === 'volume' && !volume_size) bad('A new volume needs a size.');
    if (volume_type && !state.volumeTypes.includes(volume_type)) bad(`Volume type ${volume_type} could not be found.`);
  }
}

async function build(state: State, server: Row, ports: Row[], disks: Row[], group?: Row): Promise<void> {
  const fail = (message: string) => void Object.assign(server, { status: 'ERROR', fault: { code: 500, message } });
  if (group?.policy === 'anti-affinity' && group.members.indexOf(server.id) >= state.hypervisors)
    return fail('No valid host was found. There are not enough hosts available.');
  // Nova looks at a port when it accepts the call, and takes it only now.
  if (ports.some(({ device_id }) => device_id)) return fail(`Port ${ports[0]!.id} is still in use.`);
  for (const disk of disks.filter(({ destination_type }) => destination_type === 'volume')) {
    const { volumes, gigabytes } = usage(state);
    if (state.exceeds('volumes', volumes + 1) || state.exceeds('gigabytes', gigabytes + disk.volume_size))
      return fail(`Build of instance ${server.id} aborted: VolumeSizeExceedsAvailableQuota`);
    const { volume_size: size, volume_type, delete_on_termination } = disk;
    state.add('volumes', {
      size,
      volume_type,
      delete_on_termination,
      server_id: server.id,
      metadata: {},
      status: 'in-use',
    });
  }
  for (const port of ports) Object.assign(port, { device_id: server.id, device_owner: 'compute:nova' });
  const image = byId(state.rows.images, 'Image', server.image.id ?? disks[0]!.uuid);
  await state.hypervisor?.create(server, ports, image).catch((error) => {
    fail(String(error));
    throw error;
  });
  Object.assign(server, { status: 'ACTIVE', 'OS-SRV-USG:launched_at': server.created_at });
}

export function nova(state: State): Route[] {
  const { rows } = state;
  const TASK = 'OS-EXT-STS:task_state';
  const work = new Map<string, Promise<unknown>>();
  /** One thing at a time happens to a server. */
  const begin = (server: Row, task: string, finish: () => Promise<unknown>): void => {
    server[TASK] = task;
    state.later(() => {
      const done = Promise.allSettled([work.get(server.id)]).then(finish);
      work.set(server.id, done);
      return done.finally(() => server[TASK] === task && (server[TASK] = null));
    });
  };
  const shown = ({ user_data: _secret, project_id, created_at, ...server }: Row): Row => ({
    ...server,
    tenant_id: project_id,
    created: created_at,
  });
  const shownGroup = ({ policy, ...group }: Row, { microversion }: Call) =>
    microversion >= 64 ? { ...group, policy } : { ...group, policies: [policy] };

  function create(call: Call): Answer {
    const { server: given, 'os:scheduler_hints': hints } = valid(serverBody(call), call.body);
    const flavor = byId(rows.flavors, 'Flavor', given.flavorRef, 400);
    checkBoot(state, given, flavor);
    const zone = given.availability_zone ?? state.zones[0]!;
    if (!state.zones.includes(zone)) bad('The requested availability zone is not available');
    if (given.key_name && !state.keyPairs.includes(given.key_name)) bad('Invalid key_name provided.');
    const ports = given.networks.map(({ port }) => byId(rows.ports, 'Port', port, 400));
    for (const { id, device_id } of ports)
      if (device_id) refuse(409, 'conflictingRequest', `Port ${id} is still in use.`);
    const group = hints && byId(rows.server_groups, 'Instance group', hints.group, 400);
    const used = usage(state);
    const totals = { instances: used.instances + 1, cores: used.cores + flavor.vcpus, ram: used.ram + flavor.ram };
    for (const [resource, total] of Object.entries({
      ...totals,
      server_group_members: (group?.members.length ?? 0) + 1,
    }))
      if (state.exceeds(resource, total)) refuse(403, 'forbidden', `Quota exceeded for ${resource}`);
    const { name, metadata, tags = [], user_data, key_name = null } = given;
    const server = state.add('servers', {
      name,
      metadata,
      tags,
      user_data,
      key_name,
      status: 'BUILD',
      'OS-EXT-AZ:availability_zone': zone,
      config_drive: given.config_drive ? 'True' : '',
      image: given.imageRef ? { id: given.imageRef } : '',
      flavor: { original_name: flavor.name, vcpus: flavor.vcpus, ram: flavor.ram, disk: flavor.disk },
    });
    group?.members.push(server.id);
    begin(server, 'spawning', () => build(state, server, ports, given.block_device_mapping_v2, group));
    return [202, { server: { id: server.id } }];
  }

  async function act({ body }: Call, id: string): Promise<Answer> {
    const server = byId(rows.servers, 'Instance', id);
    const [action] = Object.keys(body);
    if (action === 'forceDelete') return purge(server, 202);
    if (action === 'os-getConsoleOutput') {
      if (!rows.ports.some(({ device_id }) => device_id === id))
        refuse(409, 'conflictingRequest', `Instance ${id} is not ready`);
      const lines = ((await state.hypervisor?.console(server)) ?? 'FAKE CONSOLE OUTPUT').split('\n');
      return [200, { output: lines.slice(-(body[action].length ?? lines.length)).join('\n') }];
    }
    const [from, task, power, to] =
      (
        {
          'os-start': ['SHUTOFF', 'powering-on', 'on', 'ACTIVE'],
          'os-stop': ['ACTIVE', 'powering-off', 'off', 'SHUTOFF'],
        } as const
      )[action as 'os-stop'] ?? bad(`There is no such action: ${action}`);
    if (server.status !== from || server[TASK])
      refuse(
        409,
        'conflictingRequest',
        `Cannot '${action}' instance ${id} while it is in state ${server[TASK] ?? server.status}`,
      );
    begin(server, task, async () => {
      await state.hypervisor?.power(server, power);
      server.status = to;
    });
    return [202];
  }

  function destroy(_: Call, id: string): Answer {
    const server = byId(rows.servers, 'Instance', id);
    if (!state.deletesSoftly) return purge(server, 204);
    begin(server, 'soft-deleting', async () => (server.status = 'SOFT_DELETED'));
    return [204];
  }

  function purge(server: Row, status: number): Answer {
    const { id } = server;
    begin(server, 'deleting', async () => {
      await state.hypervisor?.destroy(server);
      for (const port of rows.ports)
        if (port.device_id === id) Object.assign(port, { device_id: '', device_owner: '' });
      for (const group of rows.server_groups) group.members = group.members.filter((member: string) => member !== id);
      drop(rows.volumes, (volume) => volume.server_id === id && volume.delete_on_termination);
      drop(rows.servers, (other) => other === server);
    });
    return [status];
  }

  function list(call: Call): Answer {
    const [all, any] = ['tags', 'tags-any'].map((key) =>
      call.microversion >= 26 ? call.query.get(key)?.split(',') : undefined,
    );
    const matches = ({ tags, name }: Row) =>
      (all?.every((tag) => tags.includes(tag)) ?? true) &&
      (any?.some((tag) => tags.includes(tag)) ?? true) &&
      new RegExp(call.query.get('name') ?? '').test(name);
    return [200, state.page('servers', rows.servers.filter(matches).toReversed().map(shown), call, 'compute/v2.1')];
  }

  function createGroup(call: Call): Answer {
    const policy = z.enum(['anti-affinity', 'affinity', ...(call.microversion >= 15 ? ['soft-anti-affinity'] : [])]);
    const shape = z.strictObject({
      name: z.string().max(255),
      ...(call.microversion >= 64 ? { policy } : { policies: z.tuple([policy]) }),
    });
    const given: Row = valid(z.strictObject({ server_group: shape }), call.body).server_group;
    if (state.exceeds('server_groups', rows.server_groups.length + 1))
      refuse(403, 'forbidden', 'Quota exceeded, too many server groups.');
    const group = state.add('server_groups', {
      name: given.name,
      policy: given.policy ?? given.policies[0],
      members: [],
    });
    return [200, { server_group: shownGroup(group, call) }];
  }

  function limits(): Answer {
    const [used, { quota }] = [usage(state), state];
    const absolute = {
      maxTotalInstances: quota.instances,
      maxTotalCores: quota.cores,
      maxTotalRAMSize: quota.ram,
      totalInstancesUsed: used.instances,
      totalCoresUsed: used.cores,
      totalRAMUsed: used.ram,
      maxServerGroups: quota.server_groups,
      totalServerGroupsUsed: rows.server_groups.length,
      maxServerGroupMembers: quota.server_group_members,
    };
    return [200, { limits: { absolute, rate: [] } }];
  }

  // prettier-ignore
  return [
    ['GET', /^\/servers\/detail$/, list],
    ['GET', /^\/servers\/([^/]+)$/, (_, id) => [200, { server: shown(byId(rows.servers, 'Instance', id)) }]],
    ['POST', /^\/servers$/, create],
    ['POST', /^\/servers\/([^/]+)\/action$/, act],
    ['DELETE', /^\/servers\/([^/]+)$/, destroy],
    ['GET', /^\/flavors\/detail$/, (call) => [200, state.page('flavors', rows.flavors, call, 'compute/v2.1')]],
    ['GET', /^\/limits$/, limits],
    ['GET', /^\/os-keypairs$/, () => [200, { keypairs: state.keyPairs.map((name) => ({ keypair: { name } })) }]],
    ['GET', /^\/os-availability-zone$/, () => [200, { availabilityZoneInfo: state.zones.map((zoneName) => ({ zoneName, zoneState: { available: true } })) }]],
    ['GET', /^\/os-server-groups$/, (call) => [200, { server_groups: rows.server_groups.map((group) => shownGroup(group, call)) }]],
    ['POST', /^\/os-server-groups$/, createGroup],
    ['DELETE', /^\/os-server-groups\/([^/]+)$/, (_, id) => (byId(rows.server_groups, 'Instance group', id), drop(rows.server_groups, (group) => group.id === id), [204])],
  ];
}
