import { posix } from 'node:path';
import { CONTROL_PLANE } from '../kubeadm/components.ts';
import { nodeAddressOf } from '../kube/objects.ts';
import { machineSubject, type Subject } from '../model/finding.ts';
import { canonicalAddress } from '../util/cidr.ts';
import type { OwnSettings } from './components.ts';
import type { Found, FoundMachine, Remarks } from './found.ts';
import { filesOfKubelet } from './kubelet.ts';
import { manifestOf } from './manifest.ts';

// What a cluster has around its settings: files, further static pods and its runtime's configuration.

const OWN_MANIFESTS = [...CONTROL_PLANE, 'etcd'].map((name) => `${name}.yaml`);
/** Output, sockets, and what the system brings. */
const NOT_SETTINGS =
  /^\/$|^\/(var\/(log|run)|run|tmp|proc|sys|dev|usr|lib|etc\/(ssl\/certs|pki\/ca-trust|localtime))(\/|$)/;
const OUTPUT_FLAGS = /^(audit-log-path|log-file|log-dir|cert-dir)$/;

const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(`${folder}/`);

/** What a new control plane needs of the first one's disk: the files that its flags name, and its read-only volumes. */
export function carriedPaths(
  { reading }: FoundMachine,
  settings: Readonly<Record<(typeof CONTROL_PLANE)[number], OwnSettings>>,
): string[] {
  const paths = CONTROL_PLANE.flatMap((component) => {
    const { extraArgs, mounts: own } = settings[component];
    const mounts = (manifestOf(reading, component)?.mounts ?? []).toSorted((a, b) => b.path.length - a.path.length);
    const named = Object.entries(extraArgs)
      .filter(([flag]) => !OUTPUT_FLAGS.test(flag))
      .flatMap(([, value]) => value.split(/[,:]/))
      .flatMap((path) => {
        const mount = mounts.find((each) => isWithin(path, each.path));
        return mount ? [posix.join(mount.hostPath, path.slice(mount.path.length))] : [];
      });
    const volumes = own.filter(({ readOnly, hostPath }) => readOnly && !NOT_SETTINGS.test(hostPath));
    return [...named, ...volumes.map(({ hostPath }) => hostPath)];
  });
  return [...new Set(paths)];
}

function listedBy(machines: readonly FoundMachine[], pick: (machine: FoundMachine) => readonly string[]): string {
  const having = machines.filter((machine) => pick(machine).length > 0);
  const names = having.slice(0, 5).map(({ name }) => name);
  const more = having.length > names.length ? ` and ${having.length - names.length} more` : '';
  return having.length > 0 ? `${[...new Set(having.flatMap(pick))].join(', ')} on ${names.join(', ')}${more}` : '';
}

export function reviewSurroundings({ machines, kubeadm }: Found, subject: Subject, remarks: Remarks): void {
  const pods = listedBy(machines, ({ reading }) => reading.manifests.filter((name) => !OWN_MANIFESTS.includes(name)));
  if (pods) {
    const fix = "If new machines need them, add them to their group's files.";
    remarks.warn(subject, `Other static pods stay as they are, and new machines do not get them: ${pods}.`, fix);
  }
  const runtime = listedBy(machines, ({ reading }) => reading.runtimeSettings);
  if (runtime) {
    const message = `containerd's mirrors, proxy or runtimes stay as they are, and new machines do not get them: ${runtime}.`;
    remarks.warn(subject, message, 'If new machines need them, set spec.registry.mirrors and spec.proxy.');
  }
  const files = listedBy(machines, ({ reading, role }) => (role === 'etcd' ? [] : filesOfKubelet(reading)));
  if (files) {
    const message = `The kubelets' settings name files that new machines do not get: ${files}.`;
    remarks.warn(subject, message, "Add them to the group's files before you add a machine to it.");
  }
  const { featureGates = {}, etcd, certificateValidityPeriod: validity = '8760h0m0s' } = kubeadm;
  const dropped = [
    ...Object.keys(featureGates).map((gate) => `featureGates.${gate}`),
    ...(['serverCertSANs', 'peerCertSANs'] as const).flatMap((field) =>
      etcd?.local?.[field]?.length ? [`etcd.local.${field}`] : [],
    ),
    ...(validity === '8760h0m0s' ? [] : ['certificateValidityPeriod']),
  ];
  if (dropped.length > 0) {
    const fix = 'A spec has no place for that. Adopt the cluster only if it can do without.';
    remarks.warn(subject, `kubeadm's configuration has ${dropped.join(', ')}, which the first update drops.`, fix);
  }
  for (const { name, node, addresses } of machines) {
    const known = node && nodeAddressOf(node);
    if (!known || canonicalAddress(known) === addresses[0]) continue;
    const message = `The Node ${name} has the address ${known}, and its servers ${addresses[0]}. Its first update gives the Node that one too.`;
    remarks.warn(machineSubject(name), message, 'See that the other nodes reach it there.');
  }
}
