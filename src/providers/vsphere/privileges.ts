import type { Finding } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import type { Soap } from './api/soap.ts';
import type { Entity } from './catalog.ts';
import { affinityOf } from './compute.ts';
import { isImported } from './import.ts';
import type { Place } from './place.ts';
import { finding } from './settings.ts';

const ofVms = (...names: readonly string[]): string[] => names.map((name) => `VirtualMachine.${name}`);

const ALWAYS = ofVms(
  ...[
    'AddRemoveDevice',
    'AdvancedConfig',
    'CPUCount',
    'DiskExtend',
    'EditDevice',
    'Memory',
    'RemoveDisk',
    'Settings',
  ].map((name) => `Config.${name}`),
  'Interact.DeviceConnection',
  'Interact.PowerOff',
  'Interact.PowerOn',
  'Inventory.CreateFromExisting',
  'Inventory.Delete',
);
const FOR_IMPORT = ofVms(
  'Config.AddNewDisk',
  'Provisioning.DeployTemplate',
  'Provisioning.MarkAsTemplate',
  'State.CreateSnapshot',
);

export interface Need {
  readonly on: Pick<Entity, 'ref' | 'path'> | undefined;
  readonly privileges: readonly string[];
  /** What is lost without them. They are then no reason to stop. */
  readonly otherwise?: string;
}

export const TAGGING = ['AttachTag', 'CreateCategory', 'CreateTag', 'DeleteCategory'].map(
  (name) => `InventoryService.Tagging.${name}`,
);

/**
 * `upgrades` says that the clones' virtual hardware has to be raised, `isVApp` that they have vApp options to lose, and
 * `ruled` that DRS keeps several of them apart.
 */
export function needsOf(
  request: MachineRequest,
  place: Partial<Place>,
  { upgrades, isVApp, ruled }: { upgrades: boolean; isVApp: boolean; ruled: boolean },
): Need[] {
  const { dataDisks = [], placement, antiAffinity } = request.group.machine;
  const imports = isImported(request);
  const onFolder = [
    ...ALWAYS,
    ...(imports ? FOR_IMPORT : []),
    ...(dataDisks.length > 0 ? ofVms('Config.AddNewDisk') : []),
    ...(isVApp ? ['VApp.ApplicationConfig'] : []),
    ...(upgrades ? ofVms('Config.UpgradeVirtualHardware') : []),
  ];
  const editsCluster = placement || (ruled && affinityOf(request) !== 'none');
  const otherwise =
    placement || antiAffinity ? undefined : 'no rule keeps the control planes or the etcd machines on different hosts';
  return [
    { on: place.folder, privileges: onFolder },
    { on: place.pool, privileges: ['Resource.AssignVMToPool', ...(imports ? ['VApp.Import'] : [])] },
    ...(place.datastores ?? []).map((on) => ({ on, privileges: ['Datastore.AllocateSpace'] })),
    ...(place.networks ?? []).map((on) => ({ on, privileges: ['Network.Assign'] })),
    ...(editsCluster ? [{ on: place.compute, privileges: ['Host.Inventory.EditCluster'], otherwise }] : []),
  ];
}

/** One finding for each object, with all that the account lacks on it. */
export async function privilegeFindings(soap: Soap, needs: readonly Need[], signal: AbortSignal): Promise<Finding[]> {
  const entity = [...new Map(needs.flatMap(({ on }) => (on ? [[on.ref.id, on.ref] as const] : []))).values()];
  if (entity.length === 0) return [];
  const privId = [...new Set(needs.flatMap(({ privileges }) => privileges))];
  const request = {
    on: 'authorizationManager',
    method: 'HasPrivilegeOnEntities',
    purpose: "show the account's privileges",
    repeatable: true,
  };
  const answers = await soap.inSession(
    (login) => soap.send(login, { ...request, fields: { entity, sessionId: login.key, privId } }, signal),
    signal,
  );
  const isGranted = (id: string, privilege: string): boolean =>
    answers
      .filter((answer) => answer.text('entity') === id)
      .flatMap((answer) => answer.all('privAvailability'))
      .some((each) => each.text('privId') === privilege && each.text('isGranted') === 'true');
  const lacking = new Map<string, { path: string; otherwise: string | undefined; privileges: Set<string> }>();
  for (const { on, privileges, otherwise } of needs) {
    for (const privilege of privileges.filter((each) => on && !isGranted(on.ref.id, each))) {
      const key = `${on?.ref.id} ${otherwise}`;
      const entry = lacking.get(key) ?? { path: on?.path || 'the vCenter', otherwise, privileges: new Set() };
      lacking.set(key, entry);
      entry.privileges.add(privilege);
    }
  }
  return [...lacking.values()].map(({ path, otherwise, privileges }) =>
    finding(
      'VSPHERE_PRIVILEGES_MISSING',
      `The account lacks ${[...privileges].toSorted().join(', ')} on ${path}${otherwise ? `, so ${otherwise}` : ''}.`,
      'Add that to its role there.',
      otherwise ? 'warning' : 'error',
    ),
  );
}
