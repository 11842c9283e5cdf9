import { minorOf } from '../../spec/versions.ts';
import { plural } from '../../util/words.ts';
import type { UnitState } from '../snapshot.ts';
import { type Fault, onMachine, quote, stack } from './fault.ts';
import { lastMatch } from './log-lines.ts';
import { journalOf, tellingJournalLine } from './logs.ts';
import { read } from './signatures.ts';
import type { Inspected, View } from './view.ts';
import { saying } from './words.ts';

export const describeUnit = ({ active, sub, load, result, restarts, exitStatus }: UnitState): string =>
  [
    `${active}${sub ? ` (${sub})` : ''}`,
    load && load !== 'loaded' && load,
    result && result !== 'success' && `result ${result}`,
    exitStatus && `exit status ${exitStatus}`,
    restarts && plural(restarts, 'restart'),
  ]
    .filter(Boolean)
    .join(', ');

/** A unit that is restarted without end is often seen in the moment that it runs. */
export function unitTrouble(unit: UnitState | undefined, answers: boolean): 'stopped' | 'crashing' | undefined {
  if (!unit) return undefined;
  if (unit.active === 'inactive' || unit.load === 'masked') return 'stopped';
  if (unit.active === 'failed' || unit.sub?.startsWith('auto-restart')) return 'crashing';
  return !answers && (unit.restarts ?? 0) >= 2 && (unit.forSeconds ?? 0) < 10 ? 'crashing' : undefined;
}

function outage(view: View, machine: Inspected): Fault | undefined {
  const { name, host } = machine;
  const { runtime = {} } = host;
  const unit = host.units?.containerd;
  // A host may run another runtime.
  const trouble = unit?.load === 'not-found' ? undefined : unitTrouble(unit, !runtime.criError);
  const state = quote(`${name}: containerd.service`, unit && describeUnit(unit));
  const common = { breaks: [`runtime/${name}`], effect: 'the container runtime is down' } as const;
  if (trouble === 'stopped') {
    return onMachine(name, 'RUNTIME_STOPPED', {
      ...common,
      summary: (where) => `containerd is stopped on ${where}.`,
      evidence: [state],
      fix: 'Run `systemctl enable --now containerd` there, after `systemctl unmask` if it is masked.',
      needs: stack(name, 'machine'),
    });
  }
  if (trouble === 'crashing') {
    const line = runtime.configError ?? tellingJournalLine(view, machine, 'containerd');
    return onMachine(name, 'RUNTIME_CRASHING', {
      ...common,
      summary: (where) => `containerd fails to start on ${where}${saying(line)}`,
      group: '',
      evidence: [quote(`${name}: containerd`, line), state],
      fix: `${read(line)?.fix ?? 'Correct what `journalctl -u containerd` reports.'} Then restart containerd.`,
      needs: runtime.configError ? [] : stack(name, 'host'),
      compare: true,
    });
  }
  if (!runtime.criError) return undefined;
  const isCri = (plugin: string): boolean => /(^|[.\s])cri\b/.test(plugin);
  const error = quote(`${name}: CRI`, runtime.criError);
  if (runtime.disabledPlugins?.some(isCri)) {
    return onMachine(name, 'CRI_DISABLED', {
      ...common,
      summary: (where) => `containerd runs on ${where}, but its CRI plugin is turned off in disabled_plugins.`,
      evidence: [
        quote(`${name}: containerd configuration`, `disabled_plugins = ${runtime.disabledPlugins.join(', ')}`),
        error,
      ],
      fix: 'Remove cri from disabled_plugins in /etc/containerd/config.toml, and restart containerd.',
      permanent: true,
    });
  }
  const failed = runtime.failedPlugins?.some(isCri);
  const line = failed ? lastMatch(journalOf(view, machine, 'containerd'), /failed to load plugin.*cri/i) : undefined;
  return onMachine(name, 'RUNTIME_UNRESPONSIVE', {
    ...common,
    summary: (where) =>
      failed
        ? `containerd's CRI plugin failed to load on ${where}${saying(line)}`
        : `containerd does not answer on ${where}.`,
    confidence: failed ? 'high' : 'medium',
    evidence: [error, quote(`${name}: containerd`, line ?? tellingJournalLine(view, machine, 'containerd', 60)), state],
    fix: 'Correct what `journalctl -u containerd` reports, and restart containerd.',
    needs: [`runtime/${name}`, ...stack(name, 'host')],
    suspect: !failed && (unit?.forSeconds ?? Infinity) < 5,
    compare: true,
  });
}

export const CGROUP_FIX =
  "Use one driver for the kubelet's cgroupDriver and containerd's SystemdCgroup (systemd on real hosts), then restart both.";
export const SANDBOX_IMAGE_FIX =
  "Point containerd's sandbox_image at a pause image that the node has or can pull, and restart containerd.";

function* settings(view: View, { name, host }: Inspected): Iterable<Fault> {
  const { runtime = {}, kubelet = {} } = host;
  const driver = kubelet.flags?.['cgroup-driver'] ?? kubelet.config?.cgroupDriver;
  // From containerd 2 and Kubernetes 1.31, the kubelet asks the runtime for its driver.
  const adopts = /^\D*[2-9]\./.test(runtime.version ?? '') && !(minorOf(kubelet.version ?? '') < 31);
  if (driver && runtime.systemdCgroup !== undefined && !adopts && runtime.systemdCgroup !== (driver === 'systemd')) {
    const line = lastMatch(journalOf(view, { name, host }, 'kubelet', 120), /expected cgroupsPath/);
    const theirs = runtime.systemdCgroup ? 'systemd' : 'cgroupfs';
    yield onMachine(name, 'CGROUP_DRIVER_MISMATCH', {
      summary: (where) => `On ${where} the kubelet uses the cgroup driver ${driver}, and containerd uses ${theirs}.`,
      evidence: [
        quote(`${name}: kubelet`, `cgroupDriver: ${driver}`),
        quote(`${name}: containerd`, `SystemdCgroup = ${runtime.systemdCgroup}`),
        quote('log', line),
      ],
      fix: CGROUP_FIX,
      permanent: !!line,
      breaks: [`sandbox/${name}`, `runtime/${name}`],
    });
  }
  const { sandboxImage: image, images } = runtime;
  if (image && images && !images.some((each) => each.endsWith(image))) {
    const pauses = images.filter((each) => /\/pause:/.test(each));
    const line = lastMatch(journalOf(view, { name, host }, 'kubelet', 120), /failed to get sandbox image/);
    yield onMachine(name, 'SANDBOX_IMAGE_MISSING', {
      summary: (where) =>
        `containerd on ${where} asks for the sandbox image ${image}, which is not on the node, so no new pod can start.`,
      evidence: [
        quote(`${name}: containerd`, `sandbox_image = ${image}; the node has ${pauses.join(', ') || 'no pause image'}`),
        quote('log', line),
      ],
      fix: SANDBOX_IMAGE_FIX,
      breaks: [`sandbox/${name}`],
      // It may yet be pulled.
      suspect: !line,
      // A registry may come back, but not put right a name that differs from the image the node was given.
      permanent: !!line && pauses.length > 0,
    });
  }
}

export function* runtimes(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    if (view.isBeingSetUp(machine)) continue;
    const fault = outage(view, machine);
    if (fault) yield fault;
    else yield* settings(view, machine);
  }
}
