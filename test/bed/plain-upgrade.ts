// An upgrade by kubeadm alone, in the order of its guide and with no drain.
import type { Release } from '../../src/release/release.ts';
import { podman } from './seal.ts';

// This CoreDNS is too old for kubeadm to migrate, and a container's kernel cannot be verified.
const FLAGS = '--skip-phases addon/coredns --ignore-preflight-errors SystemVerification';

/** Loads a release's images and puts its programs in /var. Do all nodes first: kubeadm runs a Job on the new pause image. */
export function stageRelease(container: string, { images, files }: Release): void {
  for (const [name, { path }] of Object.entries(images)) podman('cp', path, `${container}:/var/${name}.tar`);
  podman('exec', container, 'sh', '-ec', 'for tar in /var/*.tar; do ctr -n k8s.io images import $tar; rm $tar; done');
  for (const name of ['kubeadm', 'kubelet'])
    podman('cp', files.find(({ target }) => target.endsWith(`/${name}`))!.path, `${container}:/var/${name}`);
}

/** The scripts that upgrade one machine from what was staged. */
export const upgradeScripts = ({ version }: Release, isFirst: boolean) => ({
  install: 'install /var/kubeadm /usr/local/bin',
  kubeadm: isFirst
    ? `kubeadm upgrade apply v${version} -y ${FLAGS},CoreDNSUnsupportedPlugins,CoreDNSMigration`
    : `kubeadm upgrade node ${FLAGS}`,
  kubelet: 'install /var/kubelet /usr/local/bin; systemctl restart kubelet',
});
