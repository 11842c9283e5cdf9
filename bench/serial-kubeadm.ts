// The baseline: kubeadm with its own defaults, in the order of its guide, with no pause between the steps.
import { createHash, X509Certificate } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { Task } from '../src/engine/step.ts';
import { FILE_FUNCTIONS, writeFiles } from '../src/host/files.ts';
import { runScript } from '../src/host/script.ts';
import { imagesFor } from '../src/node/install.ts';
import { hostKubeletSettings } from '../src/node/kubelet.ts';
import { addressOf, controlPlanesOf } from '../src/operations/roster.ts';
import type { Session } from '../src/operations/session.ts';
import type { MachineRecord } from '../src/state/record.ts';

const TOKEN = 'abcdef.0123456789abcdef';
const SHARED = 'ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key';
const podRange = ({ ordinal }: MachineRecord) => `10.244.${ordinal}.0/24`;

const on = (session: Session, machine: MachineRecord, text: string, { signal }: Task) =>
  runScript(session.host(machine), { purpose: 'run the baseline', text: `umask 022\n${text}` }, signal);

/** Takes out the images that a node starts with, and returns the work of importing them: all nodes side by side. */
export async function stageImport(session: Session, task: Task): Promise<() => Promise<unknown>> {
  const { machines } = session.record;
  for (const machine of machines) {
    const images = imagesFor(machine.role, await session.releaseFor(machine, task));
    const text = `ctr -n k8s.io images remove --sync $(ctr -n k8s.io images list -q)
[ "$(ctr -n k8s.io snapshots list | wc -l)" = 1 ]; mkdir /run/images`;
    await on(session, machine, text, task);
    for (const [index, { path }] of images.entries()) {
      const input = createReadStream(path);
      await session.host(machine).exec(['sh', '-c', `cat >/run/images/${index}`], { signal: task.signal, input });
    }
  }
  const text = 'for image in /run/images/*; do ctr -n k8s.io images import $image; done';
  return () => Promise.all(machines.map((machine) => on(session, machine, text, task)));
}

/** Untimed, which favours the baseline: its pod network is in place beforehand, as fixed routes. */
export async function stageSerialKubeadm(session: Session, task: Task): Promise<void> {
  const { machines } = session.record;
  const first = controlPlanesOf(session.record)[0]!;
  for (const machine of machines) {
    const { release, facts } = await session.settings(machine, task);
    const kubeadm = 'kubeadm.k8s.io/v1beta4';
    const documents = [
      {
        apiVersion: kubeadm,
        kind: 'InitConfiguration',
        bootstrapTokens: [{ token: TOKEN }],
        localAPIEndpoint: { advertiseAddress: addressOf(machine) },
      },
      {
        apiVersion: kubeadm,
        kind: 'ClusterConfiguration',
        kubernetesVersion: `v${release.version}`,
        controlPlaneEndpoint: `${addressOf(first)}:6443`,
        imageRepository: release.imageRepository,
        etcd: { local: { imageTag: release.etcdTag } },
        dns: { imageTag: release.corednsTag },
        networking: { podSubnet: '10.244.0.0/16' },
      },
      {
        apiVersion: 'kubelet.config.k8s.io/v1beta1',
        kind: 'KubeletConfiguration',
        ...hostKubeletSettings(facts, release.version),
      },
      {
        apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
        kind: 'KubeProxyConfiguration',
        mode: 'nftables',
        conntrack: { maxPerCore: 0 },
      },
    ];
    const ipam = { type: 'host-local', subnet: podRange(machine), routes: [{ dst: '0.0.0.0/0' }] };
    const { ca } = session.record.pki;
    const files = [
      { path: '/etc/kubeadm.yaml', content: documents.map((document) => JSON.stringify(document)).join('\n---\n') },
      {
        path: '/etc/cni/net.d/10-pods.conflist',
        content: JSON.stringify({ cniVersion: '1.0.0', name: 'pods', plugins: [{ type: 'ptp', ipam }] }),
      },
      // With the same CA, the same client can watch both sides for the end point.
      ...(machine === first
        ? [
            { path: '/etc/kubernetes/pki/ca.crt', content: ca.certificate },
            { path: '/etc/kubernetes/pki/ca.key', content: ca.key },
          ]
        : []),
    ];
    const routes = machines
      .filter((peer) => peer !== machine)
      .map((peer) => `ip route add ${podRange(peer)} via ${addressOf(peer)}`);
    await on(session, machine, [FILE_FUNCTIONS, writeFiles(files), ...routes].join('\n'), task);
  }
}

export async function serialKubeadm(session: Session, task: Task): Promise<void> {
  const [first, ...others] = controlPlanesOf(session.record) as [MachineRecord, ...MachineRecord[]];
  const key = new X509Certificate(session.record.pki.ca.certificate).publicKey.export({ type: 'spki', format: 'der' });
  const ignore = '--ignore-preflight-errors SystemVerification';
  const join = `kubeadm join ${addressOf(first)}:6443 --token ${TOKEN} --discovery-token-ca-cert-hash sha256:${createHash('sha256').update(key).digest('hex')} ${ignore}`;
  const kubectl = 'kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system';
  const authorities = await on(
    session,
    first,
    `kubeadm init --config /etc/kubeadm.yaml ${ignore} >&2
${kubectl} get configmap coredns -o yaml | sed '/^ *disable /d' | ${kubectl} replace -f - >&2
tar -C /etc/kubernetes/pki -c ${SHARED} | base64 -w0`,
    task,
  );
  for (const machine of others) {
    await on(
      session,
      machine,
      `mkdir -p /etc/kubernetes/pki; echo ${authorities} | base64 -d | tar -C /etc/kubernetes/pki -x\n${join} --control-plane`,
      task,
    );
  }
  const workers = session.record.machines.filter(({ role }) => role === 'worker');
  await Promise.all(workers.map((machine) => on(session, machine, join, task)));
}
