import { groupOf } from '../addons/kinds.ts';
import { at, listAt } from '../addons/objects.ts';
import type { Condition, KubeObject } from '../kube/objects.ts';
import { CAPI, groupKind, isCapi } from './kinds.ts';

export interface TreeOptions {
  /** `all`, or kinds and kind/name pairs with commas between them. */
  readonly showConditions?: string | undefined;
  readonly showMachinesets?: boolean | undefined;
  readonly showResourcesets?: boolean | undefined;
  readonly showTemplates?: boolean | undefined;
  /** Shows a Machine's infrastructure and bootstrap objects even when they say what it says. */
  readonly echo?: boolean | undefined;
  readonly grouping?: boolean | undefined;
}

export interface TimedCondition extends Condition {
  readonly lastTransitionTime?: string;
}

export interface Branch {
  /** What the object is to its parent, such as ControlPlane. A heading has nothing else. */
  readonly role?: string;
  readonly kind?: string;
  readonly name?: string;
  /** The Machines that this one line stands for. */
  readonly members?: readonly string[];
  readonly deleting?: boolean;
  readonly paused?: boolean;
  readonly replicas?: Readonly<Partial<Record<'desired' | 'current' | 'available' | 'ready' | 'upToDate', number>>>;
  /** The condition that sums it up. */
  readonly condition?: TimedCondition;
  readonly conditions?: readonly TimedCondition[];
  readonly children: readonly Branch[];
}

const conditionsOf = (object: KubeObject): TimedCondition[] =>
  listAt(object, 'status', 'conditions') as TimedCondition[];

function summaryOf(object: KubeObject): TimedCondition | undefined {
  const order = isCapi(object, 'Machine') ? ['Ready'] : ['Available', 'Ready'];
  return order.map((type) => conditionsOf(object).find((each) => each.type === type)).find(Boolean);
}

function replicasOf(object: KubeObject): Branch['replicas'] {
  const count = (...path: string[]): number | undefined =>
    typeof at(object, ...path) === 'number' ? Number(at(object, ...path)) : undefined;
  const desired = count('spec', 'replicas');
  if (desired === undefined) return undefined;
  const status = (field: string): number => count('status', field) ?? 0;
  const upToDate = count('status', 'upToDateReplicas') ?? status('updatedReplicas');
  return {
    desired,
    current: status('replicas'),
    available: status('availableReplicas'),
    ready: status('readyReplicas'),
    upToDate,
  };
}

const stateOf = ({ condition, deleting }: Branch): string => `${deleting}/${condition?.status}/${condition?.reason}`;

/** Machines in the same state share a line, unless there is more to show of one. */
function grouped(machines: readonly Branch[]): Branch[] {
  const groups = new Map<string, Branch[]>();
  for (const machine of machines) {
    const key = machine.children.length > 0 || machine.conditions ? `own/${machine.name}` : stateOf(machine);
    groups.set(key, [...(groups.get(key) ?? []), machine]);
  }
  return [...groups.values()].flatMap((group) =>
    group
      .slice(0, 1)
      .map(({ name, ...first }) =>
        group.length > 1 ? { ...first, members: group.map((each) => each.name ?? '') } : { ...first, name },
      ),
  );
}

/** A Cluster and what it consists of. `objects` are those of its namespace. */
export function treeOf(cluster: KubeObject, objects: readonly KubeObject[], options: TreeOptions): Branch {
  const wanted =
    options.showConditions
      ?.toLowerCase()
      .split(',')
      .map((each) => each.trim()) ?? [];
  const branch = (object: KubeObject, children: readonly Branch[] = [], role?: string): Branch => {
    const { kind, metadata } = object;
    const detailed = ['all', kind, `${kind}/${metadata.name}`].some((each) => wanted.includes(each.toLowerCase()));
    return {
      role,
      kind,
      name: metadata.name,
      ...(metadata.deletionTimestamp && { deleting: true }),
      ...(at(object, 'spec', 'paused') === true && { paused: true }),
      replicas: replicasOf(object),
      condition: summaryOf(object),
      ...(detailed && { conditions: conditionsOf(object) }),
      children,
    };
  };
  const heading = (role: string, children: readonly Branch[]): Branch[] =>
    children.length > 0 ? [{ role, children }] : [];
  const referred = (
    reference: unknown,
    role: string,
    children: (object: KubeObject) => Branch[] = () => [],
  ): Branch[] => {
    const [kind, name] = [at(reference, 'kind'), at(reference, 'name')];
    if (typeof kind !== 'string' || typeof name !== 'string') return [];
    const group = at(reference, 'apiGroup') ?? groupOf(String(at(reference, 'apiVersion')));
    const object = objects.find((each) => groupKind(each) === `${group}/${kind}` && each.metadata.name === name);
    if (object) return [branch(object, children(object), role)];
    return [{ role, kind, name, condition: { type: 'Ready', status: 'False', reason: 'DoesNotExist' }, children: [] }];
  };
  const partsOf = (spec: unknown, suffix: string = ''): Branch[] => [
    ...referred(at(spec, 'bootstrap', 'configRef'), `BootstrapConfig${suffix}`),
    ...referred(at(spec, 'infrastructureRef'), `MachineInfrastructure${suffix}`),
  ];
  const templates = (spec: unknown): Branch[] => (options.showTemplates ? partsOf(spec, 'Template') : []);
  const members = (kind: string): KubeObject[] =>
    objects.filter(
      (each) =>
        each.kind === kind &&
        groupOf(each.apiVersion).endsWith(CAPI) &&
        (at(each, 'spec', 'clusterName') ?? each.metadata.labels?.[`${CAPI}/cluster-name`]) === cluster.metadata.name,
    );
  const isOf = (object: KubeObject, owners: readonly KubeObject[]): boolean =>
    object.metadata.ownerReferences?.some(({ uid }) => owners.some(({ metadata }) => metadata.uid === uid)) ?? false;

  const unplaced = new Set(members('Machine').filter((machine) => isCapi(machine, 'Machine')));
  const machines = (belongs: (machine: KubeObject) => boolean): Branch[] => {
    const branches = [...unplaced].filter(belongs).map((machine) => {
      unplaced.delete(machine);
      const differs = (part: Branch): boolean =>
        (part.condition?.status ?? 'True') !== 'True' || part.conditions !== undefined;
      return branch(
        machine,
        partsOf(machine['spec']).filter((part) => options.echo || differs(part)),
      );
    });
    return options.grouping === false ? branches : grouped(branches);
  };
  const deployment = (object: KubeObject): Branch => {
    const sets = members('MachineSet').filter((set) => isOf(set, [object]));
    const below = options.showMachinesets
      ? sets.map((set) =>
          branch(
            set,
            machines((machine) => isOf(machine, [set])),
          ),
        )
      : machines((machine) => isOf(machine, sets));
    return branch(object, [...templates(at(object, 'spec', 'template', 'spec')), ...below]);
  };
  const pool = (object: KubeObject): Branch =>
    branch(object, [
      ...partsOf(at(object, 'spec', 'template', 'spec')),
      ...machines((machine) => isOf(machine, [object])),
    ]);
  const controlPlane = (object: KubeObject): Branch[] => [
    ...templates(at(object, 'spec', 'machineTemplate', 'spec') ?? at(object, 'spec', 'machineTemplate')),
    ...machines((machine) => isOf(machine, [object]) || `${CAPI}/control-plane` in { ...machine.metadata.labels }),
  ];
  const resourceSets = members('ClusterResourceSetBinding')
    .flatMap((binding) => listAt(binding, 'spec', 'bindings'))
    .map((each): Branch => ({
      kind: 'ClusterResourceSet',
      name: String(at(each, 'clusterResourceSetName')),
      children: [],
    }));

  return branch(cluster, [
    ...referred(at(cluster, 'spec', 'infrastructureRef'), 'ClusterInfrastructure'),
    ...referred(at(cluster, 'spec', 'controlPlaneRef'), 'ControlPlane', controlPlane),
    ...heading('ClusterResourceSets', options.showResourcesets ? resourceSets : []),
    ...heading('Workers', [
      ...members('MachineDeployment').map(deployment),
      ...members('MachinePool').map(pool),
      ...heading(
        'Other',
        machines(() => true),
      ),
    ]),
  ]);
}
