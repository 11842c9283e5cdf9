import { createServer } from 'node:https';
import { selfSigned } from '../../../fixtures/webhook/certificate.ts';
import { type Bed, until } from '../bed.ts';
import type { Fault } from '../harness.ts';

const editRuntime = (bed: Bed, script: string) =>
  bed.edit('general-2', '/etc/containerd/config.toml', script, 'systemctl reset-failed; systemctl restart containerd');

/** Nothing listens at that address, so the pull fails without asking a name server. */
export const loseSandboxImage = (bed: Bed) =>
  editRuntime(bed, `sed -i 's#^sandbox_image.*#sandbox_image = "${bed.gateway}:1/pause:0.0"#' $file`);

async function podWithoutSandbox(bed: Bed, error: RegExp) {
  await bed.create([await bed.app('general-2')]);
  await bed.shows(error, 'events', '--field-selector=reason=FailedCreatePodSandBox');
}

/** A registry that wants a login from everyone. */
async function pullFromRegistry(bed: Bed, trusted: boolean) {
  const pair = selfSigned(bed.gateway);
  const registry = await bed.serve(
    createServer(pair, (_request, response) =>
      response.writeHead(401, { 'www-authenticate': 'Basic realm="mirror"' }).end(),
    ),
  );
  const folder = `/etc/containerd/certs.d/${registry}`;
  if (trusted)
    await bed.change('general-2', `mkdir -p ${folder}; echo '${pair.cert}' >${folder}/ca.crt`, `rm -r ${folder}`);
  await bed.create([await bed.app('general-2', { image: `${registry}/shop/app:1` })]);
  await bed.shows(/ErrImagePull|ImagePullBackOff/, 'pods');
}

export const HOST_FAULTS: Fault[] = [
  {
    name: 'duplicate-hostname',
    inject: (bed) =>
      bed.change('general-2', `hostname ${bed.machine('general-1')}`, `hostname ${bed.machine('general-2')}`),
  },
  {
    name: 'duplicate-machine-id',
    inject: async (bed) =>
      bed.edit('general-2', '/etc/machine-id', `echo ${await bed.on('general-1', 'cat /etc/machine-id')} >$file`),
  },
  {
    name: 'forwarding-off',
    inject: (bed) => bed.change('general-1', 'sysctl -w net.ipv4.ip_forward=0', 'sysctl -w net.ipv4.ip_forward=1'),
  },
  { name: 'registry-untrusted', inject: (bed) => pullFromRegistry(bed, false) },
  { name: 'registry-login-refused', inject: (bed) => pullFromRegistry(bed, true) },
  {
    name: 'leftover-cni-config',
    async inject(bed) {
      const path = '/etc/cni/net.d/00-old.conflist';
      const config = JSON.stringify({ cniVersion: '0.3.1', name: 'k8s-pod-network', plugins: [{ type: 'calico' }] });
      // The runtime must be able to tear the failed sandboxes down, so the file goes before the pod does.
      await bed.on('general-2', `echo '${config}' >${path}; touch -d '30 days ago' ${path}`);
      await podWithoutSandbox(bed, /calico/).finally(() => bed.later(() => bed.on('general-2', `rm ${path}`)));
    },
  },
  {
    name: 'cgroup-driver-mismatch',
    async inject(bed) {
      await editRuntime(bed, 'sed -i "/SystemdCgroup/{s/false/TRUE/;s/true/false/;s/TRUE/true/}" $file');
      await podWithoutSandbox(bed, /cgroup/i);
    },
  },
  {
    name: 'sandbox-image-missing',
    async inject(bed) {
      await loseSandboxImage(bed);
      await podWithoutSandbox(bed, /sandbox image/);
    },
  },
  {
    name: 'cri-plugin-disabled',
    async inject(bed) {
      bed.later(() => bed.on('general-2', 'systemctl restart kubelet'));
      await editRuntime(bed, `sed -i '1i disabled_plugins = ["io.containerd.grpc.v1.cri"]' $file`);
      await until('the kubelet to notice', () =>
        bed.on('general-2', 'journalctl -u kubelet -n 20 | grep "unknown service"'),
      );
    },
  },
  {
    name: 'kubelet-stopped',
    inject: (bed) => bed.change('general-2', 'systemctl stop kubelet', 'systemctl start kubelet'),
  },
  {
    name: 'no-dhcp-lease',
    inject: (bed) =>
      bed.change(
        'general-2',
        'ip -4 address flush dev eth0; ! busybox udhcpc -i eth0 -n -t 1 -T 1 -s /bin/true',
        `ip address add ${bed.address('general-2')}/24 dev eth0; ip route replace default via ${bed.gateway}; systemctl restart kubelet`,
      ),
  },
  {
    name: 'disk-full',
    async inject(bed) {
      bed.later(() => bed.kubectl(['delete', 'pods', '-A', '--field-selector=status.phase!=Running']));
      await bed.change(
        'general-2',
        `systemctl stop kubelet; cp -ax /var/lib/kubelet /var/tmp/kubelet
        mount -t tmpfs -o size=200m small /var/lib/kubelet; cp -a /var/tmp/kubelet/. /var/lib/kubelet; rm -r /var/tmp/kubelet
        fallocate -l 194m /var/lib/kubelet/filler; systemctl start kubelet`,
        'systemctl stop kubelet; rm /var/lib/kubelet/filler; umount -l /var/lib/kubelet; systemctl start kubelet',
      );
      await bed.kubectl(['wait', `node/${bed.machine('general-2')}`, '--for=condition=DiskPressure', '--timeout=60s']);
    },
  },
];
