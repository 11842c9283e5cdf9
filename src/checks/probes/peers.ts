import type { Finding } from '../../model/finding.ts';
import { type Site, type Surveyed, unchecked } from '../site.ts';
import { tcpPaths, udpPaths } from './paths.ts';
import { call, type Prober } from './prober.ts';
import { probeTcp, tcpFindings } from './tcp.ts';
import { probeUdp, udpFindings } from './udp.ts';

const VXLAN_PORT = 4789;

const holds = ({ survey }: Surveyed, protocol: string, port: number): boolean =>
  survey.ports.some((held) => held.protocol === protocol && held.port === port);

/** Real traffic between the hosts. A prepared machine gets no listener, which could keep its own servers from starting. */
export async function probePeers(site: Site, prober: Prober): Promise<Finding[]> {
  const { machines } = site;
  const udpPort = site.tunnelPort ?? VXLAN_PORT;
  const tcp = tcpPaths(site);
  const udp = udpPaths(site);
  const wanted = new Map(
    machines.map((machine) => {
      const ports = tcp.filter(({ to, port }) => to === machine && !holds(to, 'tcp', port)).map(({ port }) => port);
      const datagrams = udp.some(({ to }) => to === machine) && !holds(machine, 'udp', udpPort);
      return [
        machine,
        machine.fresh && (datagrams || ports.length > 0) ? [datagrams ? udpPort : 0, ...new Set(ports)] : [],
      ];
    }),
  );
  const portsOf = (machine: Surveyed): number[] => wanted.get(machine) ?? [];
  const lifetime = 40 + Math.ceil(machines.length / 4);
  const started = await prober.round(machines, (machine) =>
    portsOf(machine).length > 0 ? [call('listen', prober.token, lifetime, ...portsOf(machine))] : [],
  );
  const listens = (machine: Surveyed, port: number): boolean => started(machine)('listening').includes(String(port));

  const [tcpOutcome, udpOutcomes] = await Promise.all([
    probeTcp(
      prober,
      tcp.filter(({ to, port }) => listens(to, port) || holds(to, 'tcp', port)),
    ),
    probeUdp(
      prober,
      udp.filter(({ to }) => listens(to, udpPort)),
      udpPort,
    ),
  ]);
  const troubled = [...tcpOutcome.failed, ...udpOutcomes.filter(({ largest, full }) => largest < full)];
  const suspects = new Set(troubled.flatMap(({ from, to }) => [from, to]));
  const last = await prober.round(machines, (machine) => [
    ...(portsOf(machine).length > 0 ? [call('collect', prober.token), call('stop_listeners', prober.token)] : []),
    ...(suspects.has(machine) ? ['show_rules'] : []),
  ]);

  const deaf = machines.flatMap((machine) => {
    const ports = portsOf(machine).filter((port) => port !== 0 && !listens(machine, port));
    const why = started(machine)('problem')[0] ?? 'no listener could be started';
    return ports.length > 0 ? [unchecked(machine, `The way to port ${ports.join(', ')}`, why)] : [];
  });
  const busy = udp
    .filter(({ to }) => !to.fresh || holds(to, 'udp', udpPort))
    .map(({ from, to }) =>
      unchecked(from, `UDP and the packet size towards ${to.name}`, 'no listener can be put there'),
    );
  const found = [...tcpFindings(tcpOutcome, last)];
  // Where nothing arrives at all, the tunnel's port is not the cause.
  const cutOff = new Set(tcpOutcome.cutOff.map(({ to }) => to));
  const reached = udpOutcomes.filter(({ to }) => !cutOff.has(to));
  return [...found, ...udpFindings(reached, site, udpPort, last), ...deaf, ...busy];
}
