import { describe, expect, test } from 'vitest';
import { directoriesOf } from '../../../src/cli/directories.ts';
import { gatherFacts } from '../../../src/host/facts.ts';
import type { Host } from '../../../src/host/host.ts';
import { quote } from '../../../src/host/quote.ts';
import { standaloneKubeletConfig } from '../../../src/node/kubelet.ts';
import { prepareNode } from '../../../src/node/prepare.ts';
import { resetNode } from '../../../src/node/reset.ts';
import type { NodeSettings } from '../../../src/node/settings.ts';
import { ensureRelease, hostArchitecture } from '../../../src/release/index.ts';
import { defaultCluster } from '../../../src/spec/load.ts';
import { address, bed, far, PATIENT, signal, task, useJumpBed } from './jump-bed.ts';

useJumpBed();

describe('resetting a host', () => {
  const LISTING = `find /etc /opt /usr/local /usr/libexec /var/lib/{kubelet,etcd,cni,containerd} /var/log/{pods,containers} 2>/dev/null | sort
    cat /etc/motd; nft list ruleset; ip -br address | grep -v ^lo; ip route; pgrep -l 'containerd|kubelet|pause' || true; grep -c -E 'kubelet|k8s.io|netns' /proc/mounts || true`;

  /** Leaves a kubelet running two static pods, one of them on a pod network. */
  async function occupy(name: string): Promise<void> {
    const host = far(name);
    const cacheDirectory = directoriesOf(process.env).cache;
    const release = await ensureRelease(
      { cacheDirectory, env: process.env },
      { source: 'packages', version: '1.34.3', architecture: hostArchitecture(), nodeBase: false },
      task,
    );
    const { spec } = defaultCluster('lab');
    const unused = (): never => expect.unreachable();
    const settings: NodeSettings = {
      clusterId: 'one',
      clusterName: 'lab',
      spec,
      name,
      role: 'etcd',
      group: {
        ...spec.controlPlane,
        files: [{ path: '/etc/motd', content: 'ours', mode: '0644', owner: 'root:root' }],
      },
      addresses: [address(name)],
      peers: [],
      endpoint: { host: address(name), port: 6443 },
      facts: await gatherFacts(host, signal),
      release,
      attachment: unused,
      secret: unused,
      secretFile: unused,
    };
    await prepareNode(
      host,
      settings,
      { images: [release.images.pause], stamps: { prepared: 'stamp', kubelet: 'stamp' } },
      task,
    );
    const pod = (podName: string, hostNetwork: boolean): string =>
      quote(
        JSON.stringify({
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { name: podName },
          spec: { hostNetwork, containers: [{ name: 'main', image: release.images.pause.reference }] },
        }),
      );
    const cni = {
      cniVersion: '1.0.0',
      name: 'slipway',
      plugins: [{ type: 'ptp', ipam: { type: 'host-local', subnet: '10.244.0.0/24' } }],
    };
    await bed.on(
      name,
      `mkdir -p /var/lib/kubelet; echo ${quote(JSON.stringify(standaloneKubeletConfig(settings)))} >/var/lib/kubelet/config.yaml
      echo ${quote(JSON.stringify(cni))} >/etc/cni/net.d/10-slipway.conflist
      echo ${pod('one', true)} >/etc/kubernetes/manifests/one.yaml; echo ${pod('two', false)} >/etc/kubernetes/manifests/two.yaml
      systemctl restart containerd kubelet`,
    );
    await expect.poll(() => bed.on(name, 'ctr -n k8s.io tasks list | grep -c RUNNING || true'), PATIENT).toBe('4\n');
  }

  test("leaves it as it was, spares users' volumes and rules, and lets it be used again", async () => {
    await bed.on('a', `nft 'add table ip nat; add chain ip nat OUTPUT; add rule ip nat OUTPUT accept'`);
    const before = await bed.on('a', LISTING);
    const reset = (clusterId = 'one'): Promise<string> =>
      resetNode(far('a'), { clusterId, floatingAddress: bed.floatingAddress }, task);
    expect(await reset()).toBe('unclaimed');
    await occupy('a');
    await bed.on(
      'a',
      `volume='/var/lib/kubelet/plugins/my volume'; mkdir -p "$volume" /var/data/inner /var/log/kubernetes/audit
      mount -t tmpfs inner /var/data/inner; echo precious | tee /var/data/file /var/data/inner/file /var/log/kubernetes/audit/log
      mount --rbind /var/data "$volume"
      ip address add ${bed.floatingAddress}/32 dev eth0; ip link add slipway.vxlan type vxlan id 177 dstport 4789
      ip route add 10.244.9.0/24 dev eth0 proto 177
      nft 'add table ip slipway; add table ip kube-proxy; add chain ip nat KUBE-SERVICES; add chain ip nat KUBE-SVC-A'
      nft 'add rule ip nat KUBE-SERVICES jump KUBE-SVC-A; insert rule ip nat OUTPUT jump KUBE-SERVICES'
      printf '[Service]\\nExecStart=sleep infinity\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/slipway-extra.service
      systemctl enable --now slipway-extra; echo 'touch /run/undone' >/etc/slipway/undo.sh`,
    );
    expect(await reset('another')).toBe('foreign');
    expect(await bed.on('a', 'systemctl is-active kubelet')).toBe('active\n');
    expect(await reset()).toBe('reset');
    expect(await bed.on('a', LISTING)).toBe(before);
    expect(
      await bed.on('a', 'test -e /run/undone; cat /var/data/file /var/data/inner/file /var/log/kubernetes/audit/log'),
    ).toBe('precious\n'.repeat(3));

    // Again, with resets that are killed ever later.
    await occupy('a');
    const real = far('a');
    let seconds = 0.02;
    const dying = {
      name: 'a',
      exec: (command, options) => real.exec(['timeout', '-s', 'KILL', String((seconds *= 1.4)), ...command], options),
    } as Host;
    await expect
      .poll(() => resetNode(dying, { clusterId: 'one' }, task), { ...PATIENT, interval: 1 })
      .toMatch(/reset|unclaimed/);
    expect(await bed.on('a', LISTING)).toBe(before);
  });

  test('keeps a containerd that the host came with, and its other namespaces', async () => {
    await occupy('b');
    // Makes the containerd that was just installed the host's own.
    await bed.on(
      'b',
      `sed -i -E '\\#^/usr/local/s?bin/(containerd|ctr|runc)|^/opt/slipway|/containerd.service$#d' /etc/slipway/written
      mkdir -p /etc/slipway/originals/etc/containerd; echo 'version = 2 # theirs' >/etc/slipway/originals/etc/containerd/config.toml
      image=$(ctr -n k8s.io images list -q | grep pause); ctr -n k8s.io images export - $image | ctr -n theirs images import -
      ctr -n theirs run --detach --cgroup '' $image guest`,
    );
    expect(await resetNode(far('b'), { clusterId: 'one' }, task)).toBe('reset');
    expect(
      await bed.on('b', 'cat /etc/containerd/config.toml; ctr -n k8s.io containers list -q; pgrep -c containerd-shim'),
    ).toBe('version = 2 # theirs\n1\n');
    expect(await bed.on('b', 'ctr -n theirs tasks list')).toMatch(/guest.*RUNNING/);
  });
});
