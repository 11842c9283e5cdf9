import type { Draft } from '../../draft.ts';
import type { Field } from '../../field.ts';
import type { Input } from '../../importer.ts';
import { flagsIn } from '../flags.ts';
import type { Layout, Pool } from '../layout.ts';
import type { Objects } from '../objects.ts';

export interface Context {
  readonly cluster: Field;
  readonly layout: Layout;
  readonly objects: Objects;
  readonly input: Input;
  /** The provider has zones, a cloud controller and a storage driver. */
  readonly hasCloud: boolean;
}

/** What a provider's machine template gives to a group. */
export interface Machines {
  readonly machine?: Record<string, Draft>;
  /** The image's name, which may tell the system. */
  readonly image?: Field;
  readonly family?: Draft;
  readonly users?: readonly Draft[];
  readonly files?: readonly Draft[];
  readonly zones?: readonly Draft[];
  readonly pool?: boolean | undefined;
}

export interface Infrastructure {
  /** `spec.provider`. */
  readonly provider: Draft;
  /** Who serves a `controlPlaneEndpoint` that kube-vip does not. */
  readonly endpointType: 'external' | 'provider' | 'none';
  /** The address that the provider's load balancer is to get. */
  readonly address?: Field;
  readonly proxy?: Draft;
  machinesOf(pool: Pool): Machines;
}

export interface Provider {
  readonly hasCloud: boolean;
  read(context: Context): Infrastructure;
}

/** False if the kubelets wait for no cloud controller. Otherwise the provider's default stands. */
export function cloudControllerOf({ controlPlane: { config } }: Layout): false | undefined {
  const registrations = ['init', 'join'].map((step) => config.at(`${step}Configuration.nodeRegistration`));
  const waits = registrations.some((each) => flagsIn(each.get('kubeletExtraArgs')).has('cloud-provider'));
  return waits || !config.present ? undefined : false;
}

/** A setting of each machine that Slipway has once for the whole cluster. */
export function shared({ controlPlane, workers }: Layout, key: string, own?: Field): Field {
  const fields = [
    ...(own ? [own] : []),
    controlPlane.machine.get(key),
    ...workers.map(({ machine }) => machine.get(key)),
  ];
  const chosen = fields.find((field) => field.filled) ?? controlPlane.machine.get(key);
  for (const field of fields)
    if (field.text() !== chosen.peek()) field.lose('shape', `all machines share one ${key}, that of ${chosen.name}`);
  return chosen;
}
