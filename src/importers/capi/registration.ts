import { isDeepStrictEqual } from 'node:util';
import { CONTROL_PLANE_TAINT } from '../../kube/objects.ts';
import { plainValue } from '../../util/yaml.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { hasJinja, isHostNameJinja, JINJA } from './boilerplate.ts';
import { first, settle } from './fields.ts';
import { carriedFlags, flagsIn } from './flags.ts';
import type { Pool } from './layout.ts';

/** The labels of a Machine that Cluster API copies to its Node. */
const SYNCED =
  /^(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(\/|$)/;

/** The first control plane's comes last, and so wins. */
function registrationsOf(config: Field, isControlPlane: boolean): Field[] {
  const steps = (isControlPlane ? ['join', 'init'] : ['join']).map((step) => config.get(`${step}Configuration`));
  for (const step of steps) {
    settle(step, 'apiVersion', 'kind', 'nodeRegistration.ignorePreflightErrors');
    step
      .get('patches')
      .lose(
        'shape',
        "Slipway applies no patches of yours to kubeadm's output",
        'Use extraArgs, extraVolumes and kubelet.config.',
      );
    for (const key of ['localAPIEndpoint.bindPort', 'controlPlane.localAPIEndpoint.bindPort'])
      if (![0, 6443].includes(step.at(key).integer() ?? 0))
        step.at(key).lose('shape', 'the API servers listen on 6443');
    const [name, socket] = [step.at('nodeRegistration.name'), step.at('nodeRegistration.criSocket')];
    if (!isHostNameJinja(name.text() ?? '')) name.lose('minor', 'Slipway names each node after its machine');
    if (!socket.text()?.includes('containerd')) socket.lose('shape', 'Slipway runs containerd only');
  }
  if (!isControlPlane)
    for (const key of ['cluster', 'init'])
      config.get(`${key}Configuration`).lose('minor', 'Cluster API too ignores it on workers', 'Remove it.');
  const registrations = steps.map((step) => step.get('nodeRegistration'));
  const [joining, founding] = registrations.map((each) =>
    ['kubeletExtraArgs', 'taints'].map((key) => each.get(key).node).map((node) => node && plainValue(node)),
  );
  if (founding && registrations.every((each) => each.filled) && !isDeepStrictEqual(joining, founding)) {
    registrations[0]?.note(
      "differs from initConfiguration's. All control planes get both, and initConfiguration wins",
      'Make them alike.',
    );
  }
  return registrations;
}

/** The items of a flag such as `a=1,b=2`, which then is no flag any more. */
function takeList(flags: Map<string, Field>, name: string): string[] {
  const field = flags.get(name);
  flags.delete(name);
  const items =
    field
      ?.text()
      ?.split(',')
      .map((item) => item.trim())
      .filter(Boolean) ?? [];
  if (items.some(hasJinja)) field?.lose('shape', `in a part of it, ${JINJA}`);
  return items.filter((item) => !hasJinja(item));
}

function taintOf(field: Field): Draft {
  field.get('propagation').settle();
  return field.as({ key: field.get('key'), value: field.get('value'), effect: field.get('effect') });
}

/** A group's `labels`, `taints` and `kubelet`. */
export function registrationOf(
  { config, metadata, settings }: Pool,
  isControlPlane: boolean,
  hasCloud: boolean,
): Record<string, Draft> {
  const registrations = registrationsOf(config, isControlPlane);
  const flags = new Map(registrations.flatMap((each) => [...flagsIn(each.get('kubeletExtraArgs'))]));
  for (const each of registrations) settle(each, 'kubeletExtraArgs', 'taints');
  const labels = [
    ...takeList(flags, 'node-labels').map((label) => [label.split('=')[0], label.split('=')[1] ?? '']),
    ...metadata.flatMap((each) => Object.entries(each.get('labels').textMap())).filter(([key]) => SYNCED.test(key)),
  ];
  const registered = registrations.map((each) => each.get('taints')).findLast((taints) => taints.present);
  const further = [
    ...takeList(flags, 'register-with-taints').map((taint) => {
      const [, key, value, effect] = /^([^=:]*)(?:=([^:]*))?:?(.*)$/.exec(taint) ?? [];
      return { key, value, effect };
    }),
    ...first(settings, 'taints').items().map(taintOf),
  ];
  const taints = registered?.items().map(taintOf) ?? (isControlPlane ? [CONTROL_PLANE_TAINT] : []);
  return {
    labels: Object.fromEntries(labels),
    taints: registered || further.length > 0 ? [...taints, ...further] : undefined,
    kubelet: { extraArgs: carriedFlags(flags, 'kubelet', hasCloud) },
  };
}
