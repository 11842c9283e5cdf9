import { type Finding, machineSubject } from '../../model/finding.ts';
import { minorOf } from '../../spec/versions.ts';

const OLDEST_KUBELET_MINORS = 3;

interface Running {
  readonly name: string;
  readonly version: string;
}

export interface Versions {
  readonly target: string;
  readonly apiServers: readonly Running[];
  readonly kubelets: readonly Running[];
  /** The Nodes that the upgrade will leave as they are. */
  readonly unmanaged?: readonly string[];
}

/** Where Kubernetes' version skew policy is broken now, or would be on the way to the target. */
export function checkSkew({ target, apiServers, kubelets, unmanaged = [] }: Versions): Finding[] {
  const findings: Finding[] = [];
  const refuse = (code: Uppercase<string>, name: string, message: string, fix: string): void =>
    void findings.push({ code, severity: 'error', subject: machineSubject(name), message, fix });
  const minors = apiServers.map(({ version }) => minorOf(version));
  const [oldest, newest] = [Math.min(...minors), Math.max(...minors)];

  for (const { name, version } of apiServers) {
    const runs = `The API server on ${name} runs ${version}`;
    if (minorOf(version) > minorOf(target)) {
      const fix = `Set spec.kubernetes.version to ${version.replace(/^v/, '')} or later.`;
      refuse('DOWNGRADE', name, `${runs}, and Kubernetes cannot go back to ${target}.`, fix);
    } else if (minorOf(version) < newest - 1) {
      const fix = `Bring it to 1.${newest - 1} with kubeadm first.`;
      refuse('VERSION_SKEW', name, `${runs}, more than one minor behind another at 1.${newest}.`, fix);
    }
  }
  for (const { name, version } of kubelets) {
    const runs = `The kubelet on ${name} runs ${version}`;
    // Slipway's own kubelets follow each minor, so they only have to bear the next step.
    const server = unmanaged.includes(name) ? minorOf(target) : Math.min(minorOf(target), oldest + 1);
    if (minorOf(version) > Math.max(newest, minorOf(target))) {
      refuse(
        'VERSION_SKEW',
        name,
        `${runs}, which is newer than ${target}.`,
        'Replace that node, or raise the version.',
      );
    } else if (minorOf(version) < server - OLDEST_KUBELET_MINORS) {
      const fix = `Bring that node to 1.${server - OLDEST_KUBELET_MINORS} or later, or remove it.`;
      refuse('VERSION_SKEW', name, `${runs}, which is too old for an API server at 1.${server}.`, fix);
    }
  }
  return findings;
}
