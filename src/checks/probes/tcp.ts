import type { Finding } from '../../model/finding.ts';
import { familyOf } from '../../util/cidr.ts';
import { error, firewallWillOpen, ownAddresses, primaryAddress, type Surveyed, unchecked } from '../site.ts';
import type { TcpPath } from './paths.ts';
import { call, type Prober, type Reports, rulesAbout, together } from './prober.ts';

/** Any answer on this port, a refusal too, shows that the address itself is in reach. */
const CONTROL_PORT = 22;

const PURPOSES: Readonly<Record<number, string>> = {
  6443: 'the API server',
  10250: 'the kubelet, for logs and exec',
  2379: "etcd's clients",
  2380: "etcd's peers",
};

export interface TcpOutcome {
  readonly failed: readonly (TcpPath & { readonly answer: string })[];
  /** For a target whose node address answers nothing: who tried, and another address of it that does answer. */
  readonly cutOff: readonly (TcpPath & { readonly other: string | undefined })[];
  readonly untried: readonly Finding[];
}

const answerIn = (reports: Reports, from: Surveyed, address: string, port: number): string | undefined => {
  const start = `${address} ${port} `;
  const answer = reports(from)('tcp')
    .find((line) => line.startsWith(start))
    ?.slice(start.length);
  return answer === 'untried' ? undefined : answer;
};

/** An address that both hold, such as Docker's 172.17.0.1, would only lead the source to itself. */
const otherAddresses = ({ from, to }: TcpPath): string[] =>
  ownAddresses(to)
    .filter((address) => address !== primaryAddress(to) && familyOf(address) === familyOf(primaryAddress(to)))
    .filter((address) => !ownAddresses(from).includes(address))
    .slice(0, 4);

export async function probeTcp(prober: Prober, paths: readonly TcpPath[]): Promise<TcpOutcome> {
  const sources = [...new Set(paths.map(({ from }) => from))];
  const knock = (among: readonly TcpPath[], linesOf: (path: TcpPath) => string[]): Promise<Reports> =>
    prober.round(sources, (machine) => together(among.filter(({ from }) => from === machine).flatMap(linesOf)));
  const first = await knock(paths, ({ to, port }) => [call('knock', primaryAddress(to), port)]);
  const answered = paths.map((path) => ({
    ...path,
    answer: answerIn(first, path.from, primaryAddress(path.to), path.port),
  }));
  const failed = answered.flatMap(({ answer, ...path }) => (answer && answer !== 'open' ? [{ ...path, answer }] : []));

  const inReach = (path: TcpPath): boolean =>
    answered.some(({ from, to, answer }) => from === path.from && to === path.to && /open|refused/.test(answer ?? ''));
  const doubtful = failed.filter((path) => !inReach(path) && !firewallWillOpen(path.to));
  const second = await knock(doubtful, (path) => [
    call('knock', primaryAddress(path.to), CONTROL_PORT),
    ...otherAddresses(path).map((address) => call('knock', address, path.port)),
  ]);
  const cutOff = doubtful
    .filter(({ from, to }) => !/open|refused/.test(answerIn(second, from, primaryAddress(to), CONTROL_PORT) ?? 'open'))
    .map((path) => ({
      ...path,
      other: otherAddresses(path).find((address) => answerIn(second, path.from, address, path.port) === 'open'),
    }));
  const silent = new Set(answered.filter(({ answer }) => !answer).map(({ from }) => from));
  const untried = sources
    .filter((machine) => silent.has(machine))
    .map((machine) =>
      unchecked(machine, 'The way to its peers', first(machine)('problem')[0] ?? 'bash or timeout is missing'),
    );
  return { failed, cutOff, untried };
}

const namesOf = (paths: readonly TcpPath[]): string => [...new Set(paths.map(({ from }) => from.name))].join(', ');

/** `last` is what each host said once the probes were over: whether its listeners still ran, and its firewall rules. */
export function* tcpFindings({ failed, cutOff, untried }: TcpOutcome, last: Reports): Iterable<Finding> {
  yield* untried;
  for (const to of new Set(failed.map((path) => path.to))) {
    const address = primaryAddress(to);
    const own = failed.filter((path) => path.to === to);
    const lost = cutOff.filter((path) => path.to === to);
    if (firewallWillOpen(to)) {
      const ports = [...new Set(own.map(({ port }) => port))].join(', ');
      yield unchecked(to, `The way to TCP ${ports}`, `${to.survey.firewall} is closed until Slipway opens it`);
      continue;
    }
    const seen = (paths: typeof own): Finding['evidence'] & {} => [
      ...paths
        .slice(0, 5)
        .map(({ from, port, answer }) => ({ source: from.name, text: `TCP to ${address} port ${port}: ${answer}` })),
      ...[to, ...new Set(paths.map(({ from }) => from))].flatMap((machine) =>
        rulesAbout(last(machine), paths[0]?.port ?? 0).map((text) => ({ source: machine.name, text })),
      ),
    ];
    const isLost = ({ from }: TcpPath): boolean => lost.some((path) => path.from === from);
    if (lost.length > 0) {
      const other = lost.find((path) => path.other)?.other;
      const start = `${namesOf(lost)} cannot reach ${to.name} at its node address ${address}`;
      const finding = other
        ? error(
            to,
            'NODE_ADDRESS_WRONG',
            `${start}, but can at ${other}.`,
            `Set nodeAddresses: [${other}] for that host.`,
          )
        : error(
            to,
            'PEER_UNREACHABLE',
            `${start}, on any port that was tried.`,
            'Mend the routes or the firewall between them.',
          );
      yield { ...finding, evidence: seen(own.filter(isLost)) };
    }
    const blocked = own.filter((path) => !isLost(path));
    for (const port of new Set(blocked.map((path) => path.port))) {
      const paths = blocked.filter((path) => path.port === port);
      if (to.fresh && last(to)('alive').length === 0 && paths.every(({ answer }) => answer.includes('refused'))) {
        yield unchecked(to, `TCP port ${port}`, 'the listener ended early');
        continue;
      }
      const message = `TCP port ${port} (${PURPOSES[port]}) is blocked from ${namesOf(paths)} to ${to.name}, though it listens and its address is in reach.`;
      const fix = `Allow TCP ${port} to ${address}, on the hosts and in any firewall between them.`;
      yield { ...error(to, 'PORT_BLOCKED', message, fix), evidence: seen(paths) };
    }
  }
}
