// Decides which addresses the API and SSH are reached at. Nothing here changes anything.
import type { Network } from '../../guest/driver.ts';
import { endpointType } from '../../spec/schema.ts';
import { contains, isAddress } from '../../util/cidr.ts';
import type { ProviderContext } from '../provider.ts';
import { cidrOf, type OrgNetwork } from './directory.ts';
import { failure, fault, FIELD, settingsOf } from './settings.ts';

export const API_PORT = 6443;

/** What the spec asks for. */
export interface Front {
  readonly port: number;
  readonly balanced: boolean;
  /** The virtual service's address, where the spec gives one on the machines' network. */
  readonly inner: string | undefined;
  /** The API has an address on the outside of the gateway. */
  readonly outside: boolean;
  /** That address, where the spec gives it. */
  readonly outer: string | undefined;
  /** A NAT rule leads from there to the API. Otherwise the virtual service holds the address. */
  readonly translated: boolean;
  readonly forwardsSsh: boolean;
}

/** The addresses that Slipway has chosen, or will. */
export interface Choices {
  readonly api?: string | undefined;
  readonly ssh?: string | undefined;
  readonly floating?: string | undefined;
}

export const needsGateway = ({ balanced, outside, forwardsSsh }: Front): boolean => balanced || outside || forwardsSsh;

export function frontOf(context: ProviderContext, network: OrgNetwork): Front {
  const { endpoint } = context.cluster.spec;
  const {
    expose = false,
    loadBalancer,
    externalAddress,
    ssh,
    forwardSsh = expose && !ssh?.jump?.length,
  } = settingsOf(context);
  const type = endpoint && endpointType(endpoint);
  const refuse = (message: string, fix: string): never => {
    throw failure(fault('ENDPOINT_INVALID', message, fix));
  };
  const balanced = type === 'provider' || loadBalancer !== undefined;
  if (balanced && type && type !== 'provider')
    refuse(
      `${FIELD}.loadBalancer is set, but the endpoint is ${type}.`,
      'Set spec.endpoint.type to provider, or remove one of the two.',
    );
  if (expose && type === 'external')
    refuse(
      `${FIELD}.expose is set, but the endpoint is your own load balancer.`,
      'Expose that yourself, and remove expose.',
    );
  const given = type === 'provider' && endpoint && isAddress(endpoint.host) ? endpoint.host : undefined;
  if (type === 'provider' && !given && !externalAddress)
    refuse(
      'The endpoint is a DNS name, and nothing says which address it stands for.',
      `Set ${FIELD}.externalAddress.`,
    );
  const inner = given && network.subnets.values.some((subnet) => contains(cidrOf(subnet), given)) ? given : undefined;
  const outside = expose || (balanced && (!inner || loadBalancer?.oneArm === true));
  if (externalAddress && !outside && !forwardSsh)
    refuse(`${FIELD}.externalAddress is set, but nothing is exposed.`, 'Set expose too, or remove it.');
  return {
    port: endpoint?.port ?? API_PORT,
    balanced,
    inner,
    outside,
    outer: (inner ? undefined : given) ?? externalAddress,
    translated: outside && (!balanced || inner !== undefined || loadBalancer?.oneArm === true),
    forwardsSsh: forwardSsh,
  };
}

export function networkOf({ cluster }: ProviderContext, front: Front, { api, floating }: Choices): Network {
  const { port, balanced, inner } = front;
  const outer = api ? { host: api, port } : undefined;
  const given = cluster.spec.endpoint && { host: cluster.spec.endpoint.host, port };
  if (balanced) return { endpoint: given ?? outer, published: inner ? outer : undefined, routesPodTraffic: false };
  // NSX may drop packets from addresses that it has not seen on a port, so pods' traffic is tunnelled.
  return {
    endpoint: floating ? { host: floating, port } : undefined,
    floating: Boolean(floating),
    published: outer,
    routesPodTraffic: false,
  };
}
