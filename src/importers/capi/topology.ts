import { repeats } from '../../spec/fault.ts';
import { plainValue } from '../../util/yaml.ts';
import { fillVariables } from '../documents.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import { absent, first, settle } from './fields.ts';
import { configOf, healthChecksOf, type Layout, machineOf, type Pool, settingsOf, workersOf } from './layout.ts';
import { nameOf, type Objects, specOf } from './objects.ts';
import { Patcher, type Use } from './patches.ts';
import { overridesOf, type Variables, variablesOf } from './variables.ts';

const plain = ({ node }: Field): unknown => node && plainValue(node);

/** Like clusterctl, it also looks for `clusterclass-NAME.yaml` beside the template. */
function classOf(name: Field, objects: Objects, input: Input): Field {
  const text = name.text() ?? '';
  if (!objects.find('ClusterClass', text) && /^[-.\w]+$/.test(text)) {
    const file = input.files.read(`clusterclass-${text}.yaml`);
    if (file) objects.add(fillVariables('capi', [file], input.variable).flatMap(input.parse));
  }
  const found = objects.find('ClusterClass', text);
  if (!found && text) objects.missing(name, `ClusterClass/${text}`, ', so the provider and the settings are unknown');
  return found ?? absent(name);
}

const WORKERS = [
  { list: 'machineDeployments', builtin: 'machineDeployment', as: 'machineDeploymentClass' },
  { list: 'machinePools', builtin: 'machinePool', as: 'machinePoolClass' },
] as const;

/** A Cluster that is stamped out from a ClusterClass. */
export class Topology {
  readonly patcher: Patcher;
  readonly #cluster: Field;
  readonly #objects: Objects;
  readonly #topology: Field;
  readonly #class: Field;
  readonly #variables: Variables;
  readonly #healthChecks: [Field, Field][] = [];

  constructor(cluster: Field, objects: Objects, input: Input) {
    this.#cluster = cluster;
    this.#objects = objects;
    this.#topology = cluster.at('spec.topology');
    this.#class = classOf(first(this.#topology, 'classRef.name', 'class'), objects, input);
    this.patcher = new Patcher(this.#class.at('spec.patches'), input.ledger);
    const variables = this.#topology.get('variables');
    this.#variables = this.#class.present ? variablesOf(variables, this.#class) : {};
    if (!this.#class.present)
      variables.lose('minor', 'only the ClusterClass tells what they mean', 'Give it with --include.');
    settle(cluster, 'spec.controlPlaneRef', 'spec.infrastructureRef');
    settle(this.#topology, 'classRef.namespace', 'classNamespace');
  }

  layout(): Layout {
    const reference = referenceIn(this.#class.at('spec.infrastructure'));
    const infrastructure = this.#stamp(
      reference,
      { as: 'infrastructureCluster' },
      this.#variablesFor(absent(reference)),
    );
    const controlPlane = this.#controlPlane();
    const workers = WORKERS.flatMap((kind) => this.#workers(kind));
    return {
      provider: reference,
      infrastructure: specOf(infrastructure),
      version: this.#topology.get('version'),
      controlPlane,
      workers: [...workers, ...workersOf(this.#cluster, this.#objects)],
      healthChecks: [...this.#healthChecks, ...healthChecksOf(this.#cluster, this.#objects)],
    };
  }

  #stamp(reference: Field, use: Use, variables: Variables): Field {
    return this.patcher.apply(this.#objects.follow(reference), use, variables);
  }

  /** The user's variables, with a part's overrides, and those that Cluster API adds as `builtin`. */
  #variablesFor(part: Field, builtin?: { key: string; name: string }): Variables {
    const [name, className] = [nameOf(this.#cluster), nameOf(this.#class)];
    const namespace = this.#cluster.at('metadata.namespace').peek() ?? 'default';
    const network = this.#cluster.at('spec.clusterNetwork');
    const version = this.#topology.get('version').peek()?.replace(/^v?/, 'v');
    const cluster = {
      name,
      namespace,
      metadata: plain(this.#cluster.get('metadata')),
      topology: { version, class: className, classNamespace: namespace, classRef: { name: className, namespace } },
      network: {
        serviceDomain: network.get('serviceDomain').peek(),
        pods: plain(network.at('pods.cidrBlocks')),
        services: plain(network.at('services.cidrBlocks')),
      },
    };
    const reference = { name: `${name}-${builtin?.name}` };
    const own = {
      ...reference,
      version,
      metadata: plain(part.get('metadata')),
      replicas: plain(part.get('replicas')),
      class: part.get('class').peek(),
      topologyName: part.get('name').peek(),
      infrastructureRef: reference,
      machineTemplate: { infrastructureRef: reference },
      bootstrap: { configRef: reference },
    };
    const overrides = this.#class.present ? overridesOf(part.at('variables.overrides'), this.#class) : {};
    return { ...this.#variables, ...overrides, builtin: { cluster, ...(builtin && { [builtin.key]: own }) } };
  }

  #noteHealthCheck(part: Field, definition: Field): void {
    const [own, inherited] = [part, definition].map((each) => first(each, 'healthCheck', 'machineHealthCheck')) as [
      Field,
      Field,
    ];
    if (first(own, 'enabled', 'enable').boolean() === false) for (const check of [own, inherited]) check.settle();
    else if (own.present || inherited.present) this.#healthChecks.push([own, inherited]);
  }

  #controlPlane(): Pool {
    const [part, definition] = [this.#topology.get('controlPlane'), this.#class.at('spec.controlPlane')];
    const variables = this.#variablesFor(part, { key: 'controlPlane', name: 'control-plane' });
    const stamp = (holder: Field): Field => this.#stamp(referenceIn(holder), { as: 'controlPlane' }, variables);
    const object = stamp(definition);
    this.#noteHealthCheck(part, definition);
    return {
      origin: part,
      name: 'control-plane',
      settings: [part, definition, ...settingsOf(specOf(object))],
      annotations: part.at('metadata.annotations'),
      metadata: [specOf(object).at('machineTemplate.metadata'), definition.get('metadata'), part.get('metadata')],
      machine: machineOf(stamp(definition.get('machineInfrastructure'))),
      config: configOf(object),
    };
  }

  #workers({ list, builtin, as }: (typeof WORKERS)[number]): Pool[] {
    const parts = this.#topology.get('workers').get(list).items();
    const definitions = this.#class.at('spec.workers').get(list).items();
    const classIn = (field: Field): string => field.get('class').text() ?? '';
    for (const part of repeats(parts, (each) => each.get('name').peek() ?? ''))
      part.get('name').refuse('repeats an earlier name', 'Give each its own name.');
    for (const unused of definitions.filter((each) => !parts.some((part) => classIn(part) === classIn(each)))) {
      for (const key of ['bootstrap', 'infrastructure'])
        this.#dismiss(referenceIn(first(unused.settle(), key, `template.${key}`)));
    }
    return parts.map((part) => {
      const name = part.get('name').text() ?? '';
      const definition = definitions.find((each) => classIn(each) === classIn(part)) ?? absent(part);
      if (!definition.present && this.#class.present) {
        const fix = `Use one of: ${definitions.map(classIn).join(', ')}.`;
        part.get('class').refuse(`is "${classIn(part)}", which the ClusterClass does not define`, fix);
      }
      const variables = this.#variablesFor(part, { key: builtin, name });
      const stamp = (key: string): Field =>
        this.#stamp(referenceIn(first(definition, key, `template.${key}`)), { as, name: classIn(part) }, variables);
      const infrastructure = stamp('infrastructure');
      this.#noteHealthCheck(part, definition);
      return {
        origin: part,
        name,
        settings: [part, definition, specOf(infrastructure)],
        annotations: part.at('metadata.annotations'),
        metadata: [first(definition, 'metadata', 'template.metadata'), part.get('metadata')],
        machine: machineOf(infrastructure),
        config: configOf(stamp('bootstrap')),
        isMachinePool: list === 'machinePools',
      };
    });
  }

  /** A class that the cluster does not use is no loss, and nor are its templates. */
  #dismiss(reference: Field): void {
    this.#objects.lookUp(reference)?.settle();
  }
}

const referenceIn = (holder: Field): Field => first(holder, 'templateRef', 'ref');
