// An upgrade by kubeadm alone, in the order of its guide and with no drain.
import type { Release } from '../../src/release/release.ts';
import { podman } from './seal.ts';

// This CoreDNS is too old for kubeadm to migrate, and a container's kernel cannot be verified.
const FLAGS = '--skip-phases addon/coredns --ignore-preflight-errors SystemVerification';

/** Puts a release's images and programs in a container's /var. */
export function stageRelease(container: string, { images, files }: Release): void {
  for (const [name, { path }] of Object.entries(images)) podman('cp', path, `${container}:/var/${name}.tar`);
  for (const name of ['kubeadm', 'kubelet'])
    podman('cp', files.find(({ target }) => target.endsWith(`/${name}`))!.path, `${container}:/var/${name}`);
}

/** The scripts that upgrade one machine from what was staged. */
export const upgradeScripts = ({ version }: Release, isFirst: boolean) => ({
  install:
    'for tar in /var/*.tar; do ctr -n k8s.io images import $tar; rm $tar; done; install /var/kubeadm /usr/local/bin',
  kubeadm: isFirst
    ? `kubeadm upgrade apply v${version} -y ${FLAGS},CoreDNSUnsupportedPlugins,CoreDNSMigration`
    : `kubeadm upgrade node ${FLAGS}`,
  kubelet: 'install /var/kubelet /usr/local/bin; systemctl restart kubelet',
});
