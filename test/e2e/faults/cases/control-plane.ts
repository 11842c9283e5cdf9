import { type Bed, podman, until } from '../bed.ts';
import type { Fault } from '../harness.ts';
import { editKubelet } from './network.ts';

const PLANES = ['cp-1', 'cp-2', 'cp-3'];
const PKI = '/etc/kubernetes/pki/etcd';

const etcd = async (bed: Bed, machine: string, method: string, body: object = {}) =>
  JSON.parse(
    await bed.on(
      machine,
      `curl -fsS -m 10 --cacert ${PKI}/ca.crt --cert ${PKI}/peer.crt --key ${PKI}/peer.key https://127.0.0.1:2379/v3/${method} -d '${JSON.stringify(body)}'`,
    ),
  );

const isReady = async (bed: Bed, machine: string) =>
  (await bed.on(machine, 'curl -s -m 3 --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6443/readyz || true')) ===
  'ok';

/** A kubelet that restarts forgets its back-off, which is most of the wait. */
const allServe = (bed: Bed) =>
  Promise.all(
    PLANES.map(async (plane) => {
      if (!(await isReady(bed, plane))) await bed.on(plane, 'systemctl restart kubelet');
      await until(`the API server on ${plane}`, () => isReady(bed, plane), 120_000);
    }),
  );

export const CONTROL_PLANE_FAULTS: Fault[] = [
  {
    name: 'port-6443-blocked',
    async inject(bed) {
      await bed.drop('cp-2', 'input', 'iifname eth0 tcp dport 6443');
      await until('the endpoint to turn to the others', () =>
        bed.kubectl(['get', '--raw=/readyz', '--request-timeout=2s']),
      );
    },
  },
  {
    name: 'port-2380-blocked',
    async inject(bed) {
      bed.later(() => allServe(bed));
      await bed.drop('cp-3', 'input', 'iifname eth0 tcp dport 2380');
    },
  },
  {
    name: 'endpoint-down',
    async inject(bed) {
      bed.later(() => podman(['start', bed.machine('lb')]));
      await podman(['stop', '--time=0', bed.machine('lb')]);
    },
  },
  {
    name: 'etcd-nospace',
    async inject(bed) {
      bed.later(async () => {
        const range = {
          key: btoa('/registry/configmaps/default/filler-'),
          range_end: btoa('/registry/configmaps/default/filler.'),
        };
        const { header } = await etcd(bed, 'cp-1', 'kv/deleterange', range);
        await etcd(bed, 'cp-1', 'kv/compaction', { revision: header.revision, physical: true });
        for (const plane of PLANES) await etcd(bed, plane, 'maintenance/defragment');
        const { alarms = [] } = await etcd(bed, 'cp-1', 'maintenance/alarm', { action: 'GET' });
        for (const alarm of alarms) await etcd(bed, 'cp-1', 'maintenance/alarm', { ...alarm, action: 'DEACTIVATE' });
      });
      const filler = {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { generateName: 'filler-' },
        data: { text: 'x'.repeat(500_000) },
      };
      await until('a refused write', async () =>
        /database space exceeded/.test((await bed.tryKubectl(['create', '-f', '-'], Array(10).fill(filler))).stderr),
      );
    },
  },
  {
    name: 'certificate-expired',
    async inject(bed) {
      bed.later(() => allServe(bed));
      await bed.edit(
        'cp-2',
        `${PKI}/server.crt`,
        `openssl x509 -in $file -CA ${PKI}/ca.crt -CAkey ${PKI}/ca.key -set_serial 7 -out /var/tmp/expired.crt \\
          -not_before 20200101000000Z -not_after 20210101000000Z
        cat /var/tmp/expired.crt >$file; kill -KILL $(pidof etcd kube-apiserver)`,
      );
      await until('an x509 error', () =>
        bed.on('cp-2', 'grep -rl "certificate has expired" /var/log/pods/*_kube-apiserver-*'),
      );
    },
  },
  {
    name: 'cloud-provider-uninitialized',
    async inject(bed) {
      const node = bed.machine('general-1');
      // The kubelet sets the taint only when it registers.
      await bed.on('general-1', 'systemctl stop kubelet');
      await bed.kubectl(['delete', 'node', node]);
      bed.later(async () => {
        await bed.kubectl(['taint', 'node', node, 'node.cloudprovider.kubernetes.io/uninitialized-']);
        // The Node has a new pod range.
        await bed.kubectl(['delete', 'pods', '-n', 'kube-system', '-l', 'k8s-app=kube-dns', '--grace-period=1']);
      });
      await editKubelet(bed, 'general-1', `sed -i '/^ExecStart=./s/$/ --cloud-provider=external/' $file`);
      await bed.shows(/uninitialized/, 'node', node, '-o', 'jsonpath={.spec.taints}');
      await bed.create([await bed.app()]);
      // A new Node is given a moment to be initialised.
      await bed.shows(/ Pending .* (1\d|[2-9]\d)s/, 'pods');
    },
  },
  {
    name: 'etcd-quorum-lost',
    // A new cluster is up sooner than the API servers are back.
    final: true,
    async inject(bed) {
      for (const plane of ['cp-2', 'cp-3']) await bed.on(plane, 'mv /etc/kubernetes/manifests/etcd.yaml /var/tmp');
      await until('the loss of the leader', async () => !(await etcd(bed, 'cp-1', 'maintenance/status')).leader);
      await until('the API to fail', async () => !(await isReady(bed, 'cp-1')));
    },
  },
  {
    name: 'etcd-stale-member',
    final: true,
    async inject(bed) {
      await podman(['rm', '--force', '--volumes', '--time=0', bed.machine('cp-3')]);
      await until('the Node to be deleted', () =>
        bed.kubectl(['delete', 'node', bed.machine('cp-3'), '--request-timeout=5s']),
      );
    },
  },
];
