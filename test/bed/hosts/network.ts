import { call, podman } from './programs.ts';

/** A place on one of the router's bridges. Subnet 0 is outside: the test process, the jump host and services. */
export interface Place {
  readonly subnet: number;
  readonly number: number;
}

export const ipv4 = ({ subnet, number }: Place): string => `10.78.${subnet}.${number}`;
export const ipv6 = ({ subnet, number }: Place): string => `fd78:0:0:${subnet}::${number}`;
export const gateway = (subnet: number): Place => ({ subnet, number: 1 });
export const TESTER: Place = { subnet: 0, number: 2 };

const UPLINK = 'bed0';
const hex = (value: number): string => value.toString(16).padStart(2, '0');
const pidOf = async (container: string): Promise<string> =>
  (await podman.call(['container', 'inspect', '--format={{.State.Pid}}', container])).trim();
const inside = (pid: string, script: string): Promise<string> =>
  call('nsenter', [`--net=/proc/${pid}/ns/net`, 'sh', '-ec', script]);

export async function assertSealed(): Promise<void> {
  const routes = await call('sh', ['-c', 'ip -4 route show default; ip -6 route show default']);
  if (routes.trim()) throw new Error('The host bed runs only in a network namespace that has no route out.');
}

export async function unplugTester(): Promise<void> {
  await call('sh', ['-c', `ip link delete ${UPLINK} 2>/dev/null || true`]);
}

/** Bridges in a container of their own. Podman's networks would masquerade between subnets, which no cluster survives. */
export class Router {
  readonly #pid: string;
  readonly #withIpv6: boolean;

  private constructor(pid: string, withIpv6: boolean) {
    this.#pid = pid;
    this.#withIpv6 = withIpv6;
  }

  static async start(container: string, subnets: number, withIpv6: boolean, routeTester: boolean): Promise<Router> {
    const router = new Router(await pidOf(container), withIpv6);
    const bridges = Array.from({ length: subnets + 1 }, (_, subnet) => [
      `ip link add br${subnet} address 02:78:00:00:${hex(subnet)}:01 type bridge`,
      ...router.#addresses(`br${subnet}`, gateway(subnet)),
    ]);
    await router.run(
      [
        'echo 1 >/proc/sys/net/ipv4/ip_forward',
        ...(withIpv6 ? ['echo 1 >/proc/sys/net/ipv6/conf/all/forwarding'] : []),
        ...bridges.flat(),
        `ip link add tester type veth peer name ${UPLINK} netns ${process.pid}`,
        'ip link set tester master br0 up',
      ].join('\n'),
    );
    const routes = [
      `ip route add 10.78.0.0/16 via ${ipv4(gateway(0))}`,
      ...(withIpv6 ? [`ip route add fd78::/48 via ${ipv6(gateway(0))}`] : []),
    ];
    await call('sh', ['-ec', [...router.#addresses(UPLINK, TESTER), ...(routeTester ? routes : [])].join('\n')]);
    return router;
  }

  /** Runs this computer's programs in the router's network namespace. */
  run(script: string): Promise<string> {
    return inside(this.#pid, script);
  }

  /** The cable ends with the container, so a killed host holds no address. */
  async plug(container: string, place: Place): Promise<void> {
    const pid = await pidOf(container);
    const port = `port${place.subnet}-${place.number}`;
    const mac = `02:78:00:00:${hex(place.subnet)}:${hex(place.number)}`;
    await this.run(`ip link delete ${port} 2>/dev/null || true
      ip link add ${port} type veth peer name eth0 address ${mac} netns ${pid}
      ip link set ${port} master br${place.subnet} up`);
    const routes = [
      ...(this.#withIpv6 ? [`ip route add default via ${ipv6(gateway(place.subnet))}`] : []),
      `ip route add default via ${ipv4(gateway(place.subnet))}`,
    ];
    await inside(pid, [...this.#addresses('eth0', place), ...routes].join('\n'));
  }

  async setLink(place: Place, state: 'up' | 'down'): Promise<void> {
    // Out of the bridge, a port keeps its carrier: the host notices nothing.
    await this.run(
      `ip link set port${place.subnet}-${place.number} ${state === 'up' ? `master br${place.subnet}` : 'nomaster'}`,
    );
  }

  #addresses(device: string, place: Place): string[] {
    return [
      `ip link set ${device} up`,
      `ip address add ${ipv4(place)}/24 dev ${device}`,
      ...(this.#withIpv6 ? [`ip address add ${ipv6(place)}/64 dev ${device} nodad`] : []),
    ];
  }
}
