import { type Bed, until } from '../bed.ts';
import type { Fault } from '../harness.ts';

/** A fault from outside the catalogue. It is judged as an operator would judge, so no cause code is expected. */
export interface FurtherFault extends Fault {
  /** The public report that it follows. */
  readonly report: string;
  /** Matches the first cause's subject, as in "Deployment shop/web". */
  readonly subject: RegExp;
  /** Matches its summary or a piece of its evidence, and does not match the symptom alone. */
  readonly says: RegExp;
}

const WORKER = /^(Machine|Node) .*-general-2$/;
const KUBELET_CONFIG = '/var/lib/kubelet/config.yaml';
const DNS_PODS = ['-n', 'kube-system', '-l', 'k8s-app=kube-dns'];
const PROXY_PODS = ['-n', 'kube-system', '-l', 'k8s-app=kube-proxy'];

const sees = (bed: Bed, machine: string, what: string, script: string) => until(what, () => bed.on(machine, script));
const recreate = (bed: Bed, pods: string[]) => bed.kubectl(['delete', 'pods', ...pods, '--grace-period=1']);
const logged = (bed: Bed, pods: string[], pattern: RegExp) =>
  until(`${pattern} in a log`, async () => pattern.test(await bed.kubectl(['logs', ...pods, '--tail=100'])));

async function editKubeletFile(bed: Bed, path: string, script: string) {
  bed.later(() => sees(bed, 'general-2', 'the kubelet', 'curl -fsS -m 2 http://127.0.0.1:10248/healthz'));
  await bed.edit('general-2', path, script, 'systemctl restart kubelet');
}

/** Does the damage and then deploys default/app on general-2. The pod is awaited last, once it can be torn down. */
async function deployAfter(bed: Bed, damage: () => Promise<unknown>, container: object = {}) {
  bed.later(() => until('the pod to go', async () => (await bed.get('pods')).items.length === 0));
  await damage();
  await bed.create([await bed.app('general-2', container)]);
}

const sandboxFails = (bed: Bed, error: RegExp) =>
  bed.shows(error, 'events', '--field-selector=reason=FailedCreatePodSandBox');

const killContainer = (name: string) =>
  `for id in $(ctr -n k8s.io containers list -q 'labels."io.kubernetes.container.name"==${name}'); do
    ctr -n k8s.io tasks kill -s KILL $id || true
  done`;

const apiFails = (bed: Bed) =>
  until(
    'the API to fail',
    async () => (await bed.tryKubectl(['get', '--raw=/readyz', '--request-timeout=2s'])).code !== 0,
  );

async function crashLoops(bed: Bed, container: string, error: string) {
  await sees(bed, 'cp-1', `${container} to fail`, `grep -rl '${error}' /var/log/pods/*_${container}-*`);
  await sees(bed, 'cp-1', 'a back-off', `journalctl -u kubelet | grep 'CrashLoopBackOff.*container=${container} '`);
}

/** Pods still show as Ready from before an outage, so only a renewed lease proves that the controllers are back. */
function controllersLead(bed: Bed) {
  const since = Date.now();
  const leases = ['leases', '-n', 'kube-system', 'kube-scheduler', 'kube-controller-manager', '--request-timeout=3s'];
  return until(
    'the controllers to lead',
    async () => (await bed.get(...leases)).items.every(({ spec }: any) => Date.parse(spec.renewTime) > since),
    120_000,
  );
}

export const FURTHER_FAULTS: FurtherFault[] = [
  {
    // The kubelet is set up for systemd-resolved, which this host does not run.
    name: 'resolver-file-missing',
    report: 'labring/sealos#1620',
    subject: WORKER,
    says: /\/run\/systemd\/resolve\/resolv\.conf/,
    async inject(bed) {
      const script = `sed -i '/^resolvConf:/d' $file; echo 'resolvConf: /run/systemd/resolve/resolv.conf' >>$file`;
      await deployAfter(bed, () => editKubeletFile(bed, KUBELET_CONFIG, script));
      await sandboxFails(bed, /resolv\.conf: no such file/);
    },
  },
  {
    // In the report the shim lay outside the unit's PATH. Today's containerd also looks beside itself, so it is moved.
    name: 'shim-not-found',
    report: 'containerd/containerd#2481',
    subject: WORKER,
    says: /containerd-shim/,
    async inject(bed) {
      const shim = await bed.on('general-2', 'command -v containerd-shim-runc-v2');
      await deployAfter(bed, () => bed.change('general-2', `mv ${shim} /opt/shim`, `mv /opt/shim ${shim}`));
      await sandboxFails(bed, /containerd-shim/);
    },
  },
  {
    name: 'kubelet-flag-removed',
    report: 'kubernetes/website#36896',
    subject: WORKER,
    says: /--network-plugin/,
    async inject(bed) {
      await editKubeletFile(bed, '/var/lib/kubelet/kubeadm-flags.env', `sed -i 's/="/&--network-plugin=cni /' $file`);
      await until(
        'the kubelet to exit twice',
        async () => Number(await bed.on('general-2', 'journalctl -u kubelet | grep -c "unknown flag"')) >= 2,
      );
    },
  },
  {
    // Reservations of containers that are long gone fill the node's range.
    name: 'pod-addresses-leaked',
    report: 'cloudnativelabs/kube-router#383',
    subject: WORKER,
    says: /no IP addresses available|(addresses|range|pool).*(exhausted|used up|leaked)|out of (pod |IP )*addresses/i,
    async inject(bed) {
      const prefix = (await bed.get('node', bed.machine('general-2'))).spec.podCIDR.replace(/\.0\/24$/, '');
      const leak = `mkdir -p /run/slipway-ipam/slipway
        for file in $(seq -f /run/slipway-ipam/slipway/${prefix}.%g 2 254); do
          [ -e $file ] || { printf '%064d\\r\\neth0' \${file##*.} >$file; echo $file; }
        done >/var/tmp/leaked`;
      await deployAfter(bed, () => bed.change('general-2', leak, 'xargs rm -f </var/tmp/leaked'));
      await sandboxFails(bed, /no IP addresses available/);
    },
  },
  {
    name: 'cluster-dns-mistyped',
    report: 'poseidon/matchbox#180',
    subject: WORKER,
    says: /10\.96\.0\.53|clusterDNS/,
    async inject(bed) {
      await deployAfter(bed, () => editKubeletFile(bed, KUBELET_CONFIG, `sed -i 's/10.96.0.10$/10.96.0.53/' $file`));
      const lookup =
        'timeout 2 nslookup kubernetes.default.svc.cluster.local >/dev/null || grep 10.96.0.53 /etc/resolv.conf';
      await until('a lookup to fail', () => bed.kubectl(['exec', 'deployment/app', '--', 'sh', '-c', lookup]));
    },
  },
  {
    name: 'pod-security-refuses',
    report: 'grafana/agent#3373',
    subject: /^(DaemonSet monitoring\/agent|Namespace monitoring)$/,
    says: /Pod ?Security/i,
    async inject(bed) {
      const { selector, template } = ((await bed.app()) as any).spec;
      template.spec.volumes = [{ name: 'logs', hostPath: { path: '/var/log' } }];
      const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
      const metadata = { name: 'agent', namespace: 'monitoring' };
      await bed.create([
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'monitoring', labels } },
        { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata, spec: { selector, template } },
      ]);
      await bed.shows(/violates PodSecurity/, 'events', '-n', 'monitoring');
    },
  },
  {
    name: 'coredns-role-outdated',
    report: 'coredns/coredns#5495',
    subject: /^((Deployment|ServiceAccount|Pod) kube-system\/coredns(-.*)?|ClusterRole system:coredns)$/,
    says: /endpointslices.*forbidden|(forbidden|cannot|may not|not allowed|permission).*endpointslices/i,
    async inject(bed) {
      const role = ['clusterrole', 'system:coredns'];
      const { rules } = await bed.get(...role);
      const grant = async (granted: object[]) => {
        await bed.kubectl(['patch', ...role, '--type=merge', '-p', JSON.stringify({ rules: granted })]);
        await recreate(bed, DNS_PODS);
      };
      bed.later(() => grant(rules));
      await grant(rules.filter(({ resources }: any) => !resources.includes('endpointslices')));
      await logged(bed, DNS_PODS, /endpointslices\S* is forbidden/);
      await logged(bed, DNS_PODS, /starting server with unsynced Kubernetes API/);
    },
  },
  {
    // Only a control plane has an API server on its loopback, so the workers learn of no new Service.
    name: 'kube-proxy-wrong-server',
    report: 'kubernetes-sigs/kubespray#5730',
    subject: /^(DaemonSet|ConfigMap|Pod) kube-system\/kube-proxy(-.*)?$/,
    says: /127\.0\.0\.1:6443/,
    async inject(bed) {
      const map = ['configmap', 'kube-proxy', '-n', 'kube-system'];
      const original = (await bed.get(...map)).data['kubeconfig.conf'];
      const use = async (text: string) => {
        await bed.kubectl(['patch', ...map, '-p', JSON.stringify({ data: { 'kubeconfig.conf': text } })]);
        await recreate(bed, PROXY_PODS);
      };
      const damage = () => {
        bed.later(() => use(original));
        return use(original.replace(/server: \S+/, 'server: https://127.0.0.1:6443'));
      };
      await deployAfter(bed, damage, { command: ['httpd', '-f', '-p', '8080', '-h', '/etc'] });
      await logged(bed, PROXY_PODS, /127\.0\.0\.1:6443: connect: connection refused/);
      const spec = { selector: { app: 'app' }, ports: [{ port: 8080 }] };
      await bed.create([{ apiVersion: 'v1', kind: 'Service', metadata: { name: 'app', namespace: 'default' }, spec }]);
      const fetch = `curl -fsS -m 2 http://${(await bed.get('service', 'app')).spec.clusterIP}:8080/hosts`;
      await sees(bed, 'cp-1', 'the Service to answer the control plane', fetch);
      await sees(bed, 'general-1', 'the Service to fail a worker', `${fetch} >/dev/null || echo failed`);
    },
  },
  {
    // The file is on the host, but no volume brings it into the container.
    name: 'audit-policy-unmounted',
    report: 'kubernetes/kops#15489',
    subject: /^((Machine|Node) .*|\w+ (kube-system\/)?kube-apiserver.*)-cp-1$/,
    says: /audit.*(no such file|failed to read|not mounted|missing|does not exist)/i,
    async inject(bed) {
      const policy = '/etc/kubernetes/audit.yaml';
      const content = '{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}';
      bed.later(() => controllersLead(bed));
      // A kubelet that restarts reads the mended manifest at once.
      bed.later(() => bed.on('cp-1', 'systemctl restart kubelet'));
      await bed.change('cp-1', `echo '${content}' >${policy}`, `rm ${policy}`);
      await bed.edit(
        'cp-1',
        '/etc/kubernetes/manifests/kube-apiserver.yaml',
        `sed -e '/--audit-policy-file=/d' -e 's#^\\( *- \\)kube-apiserver$#&\\n\\1--audit-policy-file=${policy}#' $file >/var/tmp/edited
        cat /var/tmp/edited >$file`,
      );
      await apiFails(bed);
      // Open watches would keep the old server through its whole grace period.
      await bed.on('cp-1', killContainer('kube-apiserver'));
      await crashLoops(bed, 'kube-apiserver', 'audit.yaml: no such file');
    },
  },
  {
    // As after a power cut: the database's two header pages reached the disk, and the pages that they point to did not.
    name: 'etcd-database-corrupt',
    report: 'etcd-io/etcd#10722',
    subject: /^((Machine|Node|EtcdMember) .*|\w+ (kube-system\/)?etcd.*)-cp-1$/,
    says: /corrupt(ed|ion)?(?!-check)\b|damaged|snap\/db|bbolt|panic:.*page/i,
    async inject(bed) {
      bed.later(() => controllersLead(bed));
      // As after a power cut. An API server left hanging on etcd would hold up the kubelet's start.
      await bed.on('cp-1', `systemctl stop kubelet\n${killContainer('kube-apiserver')}\n${killContainer('etcd')}`);
      await sees(bed, 'cp-1', 'etcd to end', 'pidof etcd >/dev/null || echo ended');
      await bed.edit(
        'cp-1',
        '/var/lib/etcd/member/snap/db',
        'size=$(stat -c %s $file); truncate -s 8192 $file; truncate -s $size $file',
        'systemctl restart kubelet',
      );
      await sees(bed, 'cp-1', 'etcd to fail', 'grep -rl panic /var/log/pods/*_etcd-*');
      await apiFails(bed);
    },
  },
];
