import { PROBE_IMAGE } from '../../../bed/cluster.ts';
import { buildWebhookImage, webhookManifests, type WebhookOptions } from '../../../bed/webhook.ts';
import { type Bed, podman, until } from '../bed.ts';
import type { Fault } from '../harness.ts';
import { startProxy } from './network.ts';

const withImage = new WeakSet<Bed>();

async function loadWebhookImage(bed: Bed) {
  if (withImage.has(bed)) return;
  const { path } = await buildWebhookImage(bed.cli.directory);
  await podman(['cp', path, `${bed.machine('general-1')}:/var/tmp/webhook.tar`]);
  await bed.on('general-1', 'ctr -n k8s.io images import /var/tmp/webhook.tar; rm /var/tmp/webhook.tar');
  withImage.add(bed);
}

/** Returns once its pod is Ready, and listens unless it is told to be late. */
async function deployWebhook(bed: Bed, options: WebhookOptions = {}) {
  await loadWebhookImage(bed);
  await bed.create(webhookManifests({ node: bed.machine('general-1'), ...options }));
  await bed.kubectl(['rollout', 'status', '-n', 'mock', 'deployment/mock', '--timeout=60s']);
  if (options.listenDelayMs) return;
  await until('the webhook to listen', async () =>
    /listening/.test(await bed.kubectl(['logs', '-n', 'mock', 'deployment/mock'])),
  );
}

const write = (bed: Bed) =>
  bed.tryKubectl(['create', 'configmap', 'note', '-n', 'mock', '--dry-run=server', '--request-timeout=15s']);
const writesFail = (bed: Bed, error: RegExp) =>
  until(`a write to fail with ${error}`, async () => error.test((await write(bed)).stderr));

const brokenWebhook = (name: string, options: WebhookOptions, error: RegExp): Fault => ({
  name,
  inject: (bed) => deployWebhook(bed, options).then(() => writesFail(bed, error)),
});

/** Puts a stand-in in the pod network's place. Like the real agents, it exits unless an interface matches its pattern. */
async function replaceNetwork(bed: Bed, name: string, setting: { name: string; value: string }, complaint: string) {
  const { apiVersion, kind, metadata, spec } = await bed.get('daemonset', 'slipway-network', '-n', 'kube-system');
  const builtin = {
    apiVersion,
    kind,
    metadata: { name: metadata.name, namespace: 'kube-system', labels: metadata.labels },
    spec,
  };
  bed.later(() => bed.kubectl(['apply', '--server-side', '-f', '-'], builtin));
  await bed.kubectl(['delete', '--cascade=foreground', '-f', '-'], builtin);
  await Promise.all(['cp-1', 'general-1', 'general-2'].map((node) => bed.on(node, 'rm /etc/cni/net.d/*')));
  const script = `pattern=\${${setting.name}#interface=}
    echo "$(date '+%F %T') [INFO] Starting on $(hostname)"
    if ls /sys/class/net | grep -qE "$pattern"; then echo '{}' >/host/etc/cni/net.d/10-${name}.conflist; exec sleep 3600; fi
    echo "$(date '+%F %T') ${complaint}"
    echo "$(date '+%F %T') [INFO] Terminating"
    exit 1`;
  const labels = { 'k8s-app': name };
  const container = {
    name,
    image: await PROBE_IMAGE(),
    command: ['sh', '-c', script],
    env: [setting],
    volumeMounts: [{ name: 'cni-net-dir', mountPath: '/host/etc/cni/net.d' }],
  };
  const pod = {
    hostNetwork: true,
    tolerations: [{ operator: 'Exists' }],
    terminationGracePeriodSeconds: 0,
    containers: [container],
    volumes: [{ name: 'cni-net-dir', hostPath: { path: '/etc/cni/net.d' } }],
  };
  await bed.create([
    {
      apiVersion,
      kind,
      metadata: { name, namespace: 'kube-system' },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
  ]);
  await bed.kubectl(['wait', 'nodes', '--all', '--for=condition=Ready=false', '--timeout=60s']);
  await bed.shows(/(CrashLoopBackOff[^]*){3}|( [1-9] \([^]*){3}/, 'pods', '-n', 'kube-system', '-l', `k8s-app=${name}`);
}

/** The mock webhook under the names of KubeOne's machine-controller, reviewing MachineDeployments. */
function machineController(): object[] {
  const name = 'machine-controller-webhook';
  const [, service, deployment, configuration]: any[] = webhookManifests({ name, roles: ['mutating'] });
  const metadata = { name, namespace: 'kube-system' };
  const [{ clientConfig, namespaceSelector: _everywhere, ...webhook }] = configuration.webhooks;
  const group = 'cluster.k8s.io';
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return [
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: {
        name: `machinedeployments.${group}`,
        annotations: { 'api-approved.kubernetes.io': 'unapproved, a test' },
      },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'MachineDeployment', plural: 'machinedeployments' },
        versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
      },
    },
    { ...service, metadata },
    { ...deployment, metadata },
    {
      ...configuration,
      webhooks: [
        {
          ...webhook,
          name: 'machinedeployments.machine-controller.kubermatic.io',
          clientConfig: { ...clientConfig, service: { ...metadata, path: '/admit' } },
          rules: [
            {
              apiGroups: [group],
              apiVersions: ['v1alpha1'],
              operations: ['CREATE', 'UPDATE'],
              resources: ['machinedeployments'],
            },
          ],
        },
      ],
    },
  ];
}

export const WORKLOAD_FAULTS: Fault[] = [
  {
    name: 'image-name-invalid',
    async inject(bed) {
      await bed.create([await bed.app(undefined, { image: ':' })]);
      await bed.shows(/InvalidImageName/, 'pods');
    },
  },
  {
    name: 'pdb-blocks-drain',
    async inject(bed) {
      const node = bed.machine('general-1');
      const spec = { minAvailable: 1, selector: { matchLabels: { app: 'app' } } };
      const budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'app' }, spec };
      await bed.create([await bed.app('general-1'), budget]);
      await bed.kubectl(['rollout', 'status', 'deployment/app', '--timeout=60s']);
      bed.later(() => bed.kubectl(['uncordon', node]));
      await until('a refused eviction', async () =>
        /Cannot evict/.test((await bed.tryKubectl(['drain', node, '--pod-selector=app=app', '--timeout=1s'])).stderr),
      );
    },
  },
  brokenWebhook('webhook-not-ready', { listenDelayMs: 45_000 }, /connection refused/),
  brokenWebhook('webhook-wrong-port', { wrongPort: true }, /connection refused/),
  brokenWebhook('webhook-wrong-ca', { wrongCa: true }, /x509/),
  brokenWebhook('webhook-slow', { replyDelayMs: 15_000, timeoutSeconds: 3 }, /deadline exceeded|Timeout/),
  {
    name: 'webhook-slow-ignored',
    async inject(bed) {
      await deployWebhook(bed, { replyDelayMs: 15_000, timeoutSeconds: 3, failurePolicy: 'Ignore' });
      await until('a slow write', async () => (await write(bed)).seconds > 3);
    },
  },
  {
    // The webhook that times out while every pod is Running.
    name: 'webhook-path-broken',
    async inject(bed) {
      await deployWebhook(bed, { timeoutSeconds: 3 });
      const { spec } = await bed.get('node', bed.machine('general-1'));
      await bed.drop('cp-1', 'output', `ip daddr ${spec.podCIDR}`);
      await writesFail(bed, /deadline exceeded|Timeout/);
    },
  },
  {
    name: 'webhook-unschedulable',
    async inject(bed) {
      const workers = [bed.machine('general-1'), bed.machine('general-2')];
      bed.later(() => bed.kubectl(['taint', 'nodes', ...workers, 'dedicated-']));
      await bed.kubectl(['taint', 'nodes', ...workers, 'dedicated=storage:NoSchedule']);
      await bed.create(webhookManifests());
      await bed.shows(/untolerated taint/, 'events', '-n', 'mock');
    },
  },
  {
    name: 'calico-node-chain',
    async inject(bed) {
      await loadWebhookImage(bed);
      await replaceNetwork(
        bed,
        'calico-node',
        { name: 'IP_AUTODETECTION_METHOD', value: 'interface=ens3' },
        '[WARNING] Unable to auto-detect an IPv4 address using interface regexes [$pattern]: no valid host interfaces found',
      );
      await bed.create(machineController());
      const pool = { apiVersion: 'cluster.k8s.io/v1alpha1', kind: 'MachineDeployment', metadata: { name: 'pool' } };
      await until('a refused MachineDeployment', async () =>
        /failed calling webhook/.test((await bed.tryKubectl(['create', '--dry-run=server', '-f', '-'], pool)).stderr),
      );
    },
  },
  {
    name: 'cni-interface-regex',
    async inject(bed) {
      const complaint = 'Failed to find interface to use that matches the interfaces and/or regexes provided';
      await replaceNetwork(bed, 'kube-flannel', { name: 'FLANNELD_IFACE_REGEX', value: '^ens' }, complaint);
      await bed.create([await bed.app()]);
    },
  },
  {
    name: 'no-proxy-missing-api-server',
    final: true,
    async inject(bed) {
      await deployWebhook(bed);
      const exempt = `127.0.0.1,${bed.gateway.replace(/1$/, '0/24')},10.96.0.0/12,10.244.0.0/16`;
      const env = [
        { name: 'HTTPS_PROXY', value: `http://${await startProxy(bed)}` },
        { name: 'NO_PROXY', value: exempt },
      ];
      await bed.on(
        'cp-1',
        `sed -i '/^    image: /i\\    env: ${JSON.stringify(env)}' /etc/kubernetes/manifests/kube-apiserver.yaml
        systemctl restart kubelet`,
      );
      await until(
        'a call through the proxy',
        async () => /webhook.*Service Unavailable/.test((await write(bed)).stderr),
        120_000,
      );
    },
  },
];
