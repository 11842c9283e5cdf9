import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { call } from '../hosts/programs.ts';
import { BRIDGE, INSIDER, maskOf, nth, prefixOf, TESTER } from './addresses.ts';
import { Balancer } from './balancer.ts';
import type { Network, Target } from './index.ts';

const TABLE = 'ip backed';
const sh = (script: string): Promise<string> => call('sh', ['-ec', script]);
const CLEAR = `ip link delete ${BRIDGE} 2>/dev/null || true; nft delete table ${TABLE} 2>/dev/null || true`;

/** One bridge carries all networks, and the test's own namespace routes between them. */
export class Wiring {
  readonly #dhcp: boolean;
  readonly #networks = new Map<string, Required<Network>>();
  readonly #exposed = new Map<string, string>();
  readonly #balancers = new Map<string, Balancer>();
  readonly #leases = new Map<string, string>();
  #held = new Set<string>();
  #dnsmasq: ChildProcess | undefined;
  #serving: Promise<void> = Promise.resolve();
  #ports = 0;

  private constructor(dhcp: boolean) {
    this.#dhcp = dhcp;
  }

  static async start(dhcp: boolean): Promise<Wiring> {
    await sh(`${CLEAR}
      ip link add ${BRIDGE} address 02:78:00:00:00:01 type bridge
      echo 1 >/proc/sys/net/ipv4/ip_forward
      # Unlimited refusals, so that a look-up or a download fails at once.
      echo 0 >/proc/sys/net/ipv4/icmp_ratemask
      for each in all ${BRIDGE}; do echo 0 >/proc/sys/net/ipv4/conf/$each/send_redirects; done
      [ ! -d /proc/sys/net/bridge ] || echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables
      ip address add ${INSIDER}/32 dev ${BRIDGE}
      ip link set ${BRIDGE} up`);
    const wiring = new Wiring(dhcp);
    await wiring.addNetwork({ cidr: `${nth(`${TESTER}/24`, 0)}/24`, gateway: TESTER });
    return wiring;
  }

  get networks(): Required<Network>[] {
    return [...this.#networks.values()];
  }

  async addNetwork({ cidr, gateway = nth(cidr, 1), private: hidden = false }: Network): Promise<void> {
    const known = this.#networks.get(cidr);
    if (known?.gateway === gateway && known.private === hidden) return;
    this.#networks.set(cidr, { cidr, gateway, private: hidden });
    await sh(`ip address replace ${gateway}/${prefixOf(cidr)} dev ${BRIDGE}`);
    await this.#writeRules();
  }

  async expose(outer: string, inner?: string): Promise<void> {
    if (this.#exposed.get(outer) === inner) return;
    if (inner) this.#exposed.set(outer, inner);
    else this.#exposed.delete(outer);
    await this.#writeRules();
    await this.#holdAddresses();
  }

  async balance(front: Target, backends?: readonly Target[]): Promise<void> {
    const key = `${front.address}:${front.port}`;
    const known = this.#balancers.get(key);
    if (!backends) {
      this.#balancers.delete(key);
      await known?.close();
      return this.#holdAddresses();
    }
    const balancer = known ?? new Balancer(front, INSIDER);
    balancer.backends = backends;
    if (known) return;
    this.#balancers.set(key, balancer);
    await this.#holdAddresses();
    await balancer.listen();
  }

  /** Gives the process an eth0, which is down and has no address. The cable ends with the process's namespace. */
  async plug(pid: number, mac: string, address: string): Promise<void> {
    const port = `vm${process.pid}-${this.#ports++}`;
    await sh(`ip link add ${port} type veth peer name eth0 address ${mac} netns ${pid}
      ip link set ${port} master ${BRIDGE} up
      ip neigh flush to ${address}`);
  }

  /** Without an address, DHCP no longer answers that interface. */
  lease(mac: string, address?: string): Promise<void> {
    if (!this.#dhcp || this.#leases.get(mac) === address) return this.#serving;
    if (!address) {
      this.#leases.delete(mac);
      return this.#serving;
    }
    this.#leases.set(mac, address);
    return (this.#serving = this.#serving.then(() => this.#serveLeases()));
  }

  async stop(): Promise<void> {
    await this.#serving;
    await this.#stopLeases();
    for (const balancer of this.#balancers.values()) await balancer.close();
    this.#balancers.clear();
    this.#exposed.clear();
    await this.#holdAddresses();
    await sh(CLEAR);
  }

  /** A new dnsmasq for each change, since a running one would not give a dead VM's address to another. */
  async #serveLeases(): Promise<void> {
    await this.#stopLeases();
    const options = [
      ...'keep-in-foreground conf-file=/dev/null pid-file= user=root group=root port=0 log-facility=-'.split(' '),
      ...`interface=${BRIDGE} bind-interfaces dhcp-authoritative leasefile-ro no-ping`.split(' '),
      ...this.networks.flatMap(({ cidr, gateway }, index) => [
        `dhcp-range=set:n${index},${nth(cidr, 0)},static,${maskOf(cidr)},infinite`,
        `dhcp-option=tag:n${index},option:router,${gateway}`,
      ]),
      ...[...this.#leases].map(([mac, address]) => `dhcp-host=${mac},${address}`),
    ];
    const args = ['--pdeathsig=KILL', 'dnsmasq', ...options.map((option) => `--${option}`)];
    const child = (this.#dnsmasq = spawn('setpriv', args, { stdio: ['ignore', 'ignore', 'pipe'] }));
    let said = '';
    await new Promise<void>((resolve, reject) => {
      child.stderr.on('data', (text) => (said = (said + text).slice(-4000)).includes('started') && resolve());
      child.on('error', reject).on('close', () => reject(new Error(`dnsmasq ended: ${said}`)));
    });
  }

  async #stopLeases(): Promise<void> {
    if (this.#dnsmasq?.kill('SIGKILL')) await once(this.#dnsmasq, 'exit');
  }

  async #holdAddresses(): Promise<void> {
    const fronts = [...this.#balancers.values()].map(({ front }) => front.address);
    const wanted = new Set([...this.#exposed.keys(), ...fronts].filter((address) => !address.startsWith('127.')));
    const lines = [
      ...[...wanted].filter((each) => !this.#held.has(each)).map((each) => `ip address replace ${each}/32 dev lo`),
      ...[...this.#held].filter((each) => !wanted.has(each)).map((each) => `ip address delete ${each}/32 dev lo`),
    ];
    this.#held = wanted;
    if (lines.length > 0) await sh(lines.join('\n'));
  }

  async #writeRules(): Promise<void> {
    const translations = [...this.#exposed].map(([outer, inner]) => `ip daddr ${outer} dnat to ${inner}`);
    const refusals = this.networks
      .filter((network) => network.private)
      .map(({ cidr }) => `ct state new ct original ip daddr ${cidr} ip saddr != ${INSIDER} meta l4proto tcp reject`);
    const chain = (name: string, hook: string, rules: readonly string[]): string =>
      `chain ${name} {\ntype ${hook};\n${rules.join('\n')}\n}`;
    const rules = `add table ${TABLE}\nflush table ${TABLE}\ntable ${TABLE} {
      ${chain('arriving', 'nat hook prerouting priority -100', translations)}
      ${chain('own', 'nat hook output priority -100', translations)}
      ${chain('leaving', 'nat hook postrouting priority 100', [`oifname ${BRIDGE} ct status dnat masquerade`])}
      ${chain('hidden', 'filter hook output priority 0', refusals)}
    }`;
    await call('nft', [rules]);
  }
}
