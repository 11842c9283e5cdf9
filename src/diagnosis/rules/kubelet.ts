import { API, type Fault, onMachine, type Part, quote, stack } from './fault.ts';
import { lastMatch, type Line } from './log-lines.ts';
import { journalOf, tellingJournalLine } from './logs.ts';
import { describeUnit, unitTrouble } from './runtime.ts';
import { read } from './signatures.ts';
import type { Inspected, View } from './view.ts';
import { saying } from './words.ts';

const REPORT_FAILED =
  /Failed to (update|ensure) lease|Error updating node status|Unable to register node|Error getting the current node|Unable to update node status/i;

/** All that can come between a kubelet and the API. */
export const wayToApi = (node: string): Part[] => [
  `reports/${node}`,
  `uplink/${node}`,
  `apiserver/${node}`,
  `component/${node}/kube-apiserver`,
  `certificates/${node}`,
  ...API,
  `filter/${node}`,
];

function crash(view: View, machine: Inspected, state: string): Fault {
  const { name, host } = machine;
  const line = tellingJournalLine(view, machine, 'kubelet');
  const evidence = [quote(`${name}: kubelet`, line), quote(`${name}: kubelet.service`, state)];
  const breaks = [`kubelet/${name}`] as const;
  if (/running with swap on/i.test(line ?? '')) {
    return onMachine(name, 'SWAP_ON', {
      summary: (where) => `Swap is on, so the kubelet exits on ${where}.`,
      evidence: [...evidence, quote(`${name}: /proc/swaps`, host.swap?.join('; '))],
      fix: 'Run `swapoff -a` and remove swap from /etc/fstab and any zram unit, or set failSwapOn: false on purpose.',
      breaks,
      permanent: true,
    });
  }
  const reading = read(line);
  return onMachine(name, 'KUBELET_CRASHING', {
    summary: (where) => `The kubelet keeps exiting on ${where}${saying(line)}`,
    group: reading?.fix ?? '',
    confidence: line ? 'high' : 'medium',
    evidence,
    fix: `${reading?.fix ?? 'Correct what `journalctl -u kubelet` reports.'} Then restart the kubelet.`,
    breaks,
    needs: reading?.own ? [] : [`port/${name}/kubelet`, `certificates/${name}`, ...stack(name, 'runtime')],
    effect: 'the kubelet exits',
    // While a node joins, its kubelet exits until kubeadm has written its files.
    suspect: view.changing && !view.nodes.has(name) && /no such file/.test(line ?? ''),
    compare: true,
  });
}

/** Its latest complaint about the API, unless it has got through since. */
function failedReport(view: View, machine: Inspected): Line | undefined {
  const lines = journalOf(view, machine, 'kubelet', 30).filter(({ message }) => REPORT_FAILED.test(message));
  const line = lines.at(-1);
  if (!line?.time) return undefined;
  const age = (view.now + (machine.host.clockOffsetMs ?? 0) - line.time) / 1000;
  const heartbeat = view.heartbeatAge(machine.name);
  // A kubelet whose Node was deleted does reach the API.
  if (/nodes? "[^"]+" not found/.test(line.message)) return undefined;
  // Without a lease to go by, it must still be complaining: a kubelet that fails tries again within 10 s.
  if (heartbeat === undefined)
    return !view.nodes.has(machine.name) && lines.length > 1 && age < 11 && view.hasAll('nodes') ? line : undefined;
  return heartbeat > Math.max(age + 1, 11) ? line : undefined;
}

function judge(view: View, machine: Inspected): Fault | undefined {
  const { name, host } = machine;
  const unit = host.units?.kubelet;
  const healthz = host.kubelet?.healthz;
  const trouble = unitTrouble(unit, healthz === 'ok');
  const state = unit ? describeUnit(unit) : '';
  if (trouble === 'crashing') return crash(view, machine, state);
  if (trouble === 'stopped') {
    const unmet = lastMatch(journalOf(view, machine, 'kubelet').slice(-3), /condition/i);
    const unconfigured = host.files?.['/var/lib/kubelet/config.yaml'] === false;
    return onMachine(name, 'KUBELET_STOPPED', {
      summary: (where) =>
        `The kubelet is stopped on ${where}${unconfigured ? ', and /var/lib/kubelet/config.yaml is missing' : ''}.`,
      evidence: [quote(`${name}: kubelet.service`, state), quote(`${name}: journal`, unmet)],
      fix: unconfigured
        ? 'Restore the file, or run `slipway apply` to set the machine up.'
        : 'Run `systemctl enable --now kubelet` there, after `systemctl unmask` if it is masked.',
      breaks: [`kubelet/${name}`],
      needs: stack(name, unconfigured ? 'host' : 'machine'),
      effect: 'the kubelet does not run',
      suspect: view.changing && !view.nodes.has(name),
    });
  }
  const report = machine.role === 'etcd' || view.ranProbe(name) ? undefined : failedReport(view, machine);
  if (report) {
    return onMachine(name, 'KUBELET_CANNOT_REACH_API', {
      summary: (where) => `The kubelet on ${where} cannot report to the API${saying(report.message)}`,
      group: read(report.message)?.fix ?? '',
      confidence: 'medium',
      evidence: [quote(`${name}: kubelet`, report.message), quote(`${name}: kubelet.conf`, host.kubelet?.server)],
      fix:
        read(report.message)?.fix ??
        'Check the server and the credentials in /etc/kubernetes/kubelet.conf, and the way there.',
      breaks: [`reports/${name}`],
      needs: [...wayToApi(name), ...stack(name)],
      effect: 'the kubelet cannot reach the API',
      compare: true,
    });
  }
  if (healthz === undefined || healthz === 'ok' || (unit?.forSeconds ?? Infinity) < 10) return undefined;
  const line = tellingJournalLine(view, machine, 'kubelet', 60);
  return onMachine(name, 'KUBELET_UNHEALTHY', {
    summary: (where) => `The kubelet runs on ${where} but is not healthy${saying(line ?? healthz)}`,
    group: '',
    confidence: 'medium',
    evidence: [quote(`${name}: kubelet health`, healthz), quote(`${name}: kubelet`, line)],
    fix: read(line)?.fix ?? 'Read `journalctl -u kubelet` there, and restart the kubelet.',
    breaks: [`kubelet/${name}`],
    needs: stack(name),
    effect: 'the kubelet is unhealthy',
    // Its health port may have been moved or turned off.
    suspect: (view.heartbeatAge(name) ?? Infinity) <= 11,
    compare: true,
  });
}

export function* kubelets(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    const fault = view.isBeingSetUp(machine) ? undefined : judge(view, machine);
    if (fault) yield fault;
  }
}
