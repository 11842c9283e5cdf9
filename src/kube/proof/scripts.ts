import { failed, passed, type Verdict } from './run.ts';

export const PROBE_PORT = 8080;
export const GREETING = 'slipway probe is serving';
const FULL_SIZE = 131_072;

// /dev/shm is writable in any pod, and a volume would make the pod start later.
export const SERVE = `set -e; cd /dev/shm; echo "$0" > name; head -c ${FULL_SIZE} /dev/zero > big
echo '${GREETING}'; exec httpd -f -p ${PROBE_PORT} -h /dev/shm`;

export const TESTS = ['pod-network', 'pod-network-mtu', 'service', 'dns'] as const;
export type Test = (typeof TESTS)[number];

/** Where each test is aimed: HOST:PORT, or for `dns` the cluster's domain ('' to work it out). */
export type Aims = Partial<Record<Test, string>>;

// Each test runs in the background and prints one line: its name, its exit code and its output.
const TRY = `
fetch() { timeout "$1" wget -q -Y off -O - "http://$2"; }
small() { fetch 2 "$1/name"; }
big() { fetch 3 "$1/big" | wc -c; }
lookup() {
  domain=$1 type=a
  [ -n "$domain" ] || domain=$(tr ' ' '\\n' < /etc/resolv.conf | sed -n 's/^svc[.]//p' | head -n 1)
  case $KUBERNETES_SERVICE_HOST in *:*) type=aaaa ;; esac
  echo "kubernetes.default.svc.$domain $KUBERNETES_SERVICE_HOST $(awk '$1 == "nameserver" { print $2; exit }' /etc/resolv.conf)"
  timeout 2 nslookup -type=$type "kubernetes.default.svc.$domain."
}
report() { output=$("$2" "$3" 2>&1); echo "$1 $?" $output; }
set -f
echo exec 0
while [ $# -gt 0 ]; do report "$1" "$2" "$3" & shift 3; done
wait`;

const FUNCTIONS = { 'pod-network': 'small', 'pod-network-mtu': 'big', service: 'small', dns: 'lookup' } as const;

/** One command that runs all the given tests at once. Their aims travel as arguments, never as script. */
export const testCommand = (aims: Aims): string[] => [
  'busybox',
  'sh',
  '-c',
  TRY,
  'probe',
  ...TESTS.flatMap((test) => (aims[test] === undefined ? [] : [test, FUNCTIONS[test], aims[test]])),
];

export interface Result {
  readonly exitCode: number;
  readonly output: string;
}

export function parseResults(stdout: string): Map<string, Result> {
  const lines = stdout.matchAll(/^(\S+) (\d+) ?(.*)$/gm);
  return new Map([...lines].map(([, test = '', code, output = '']) => [test, { exitCode: Number(code), output }]));
}

const why = ({ output }: Result): string => output.replace(/Terminated/, '').trim() || 'no answer within 2 s';

/** `expected` starts the name of whoever may answer, so that a stranger at that address does not pass. */
export function judgeFetch(result: Result, hop: string, expected: string): Verdict {
  if (result.exitCode !== 0) return failed(`${hop}: ${why(result)}`);
  if (!result.output.startsWith(expected)) return failed(`${hop}: answered by something else: ${result.output}`);
  return passed(`${hop}: answered`);
}

export function judgeTransfer({ output }: Result, hop: string, smallPassed: boolean): Verdict {
  const bytes = Number(/(\d+)$/.exec(output)?.[1] ?? 0);
  if (bytes === FULL_SIZE) return passed(`${hop}: ${FULL_SIZE / 1024} KiB arrived`);
  const cause = smallPassed
    ? "small packets pass, so the pods' MTU is probably larger than the path carries"
    : 'small packets do not pass either';
  return failed(`${hop}: ${bytes} of ${FULL_SIZE} bytes arrived; ${cause}`);
}

export function judgeLookup(result: Result, from: string): Verdict {
  const [name, address = '', server, ...words] = result.output.split(' ');
  const hop = `${from} -> DNS server ${server}`;
  const answer = words.includes('Name:') ? words.slice(words.indexOf('Name:')) : [];
  if (answer.includes(address)) return passed(`${hop}: ${name} is ${address}`);
  if (answer.length > 0) return failed(`${hop}: ${name} should be ${address}, but the answer is ${answer.join(' ')}`);
  return failed(`${hop}: looking up ${name}: ${why({ ...result, output: words.join(' ') })}`);
}
