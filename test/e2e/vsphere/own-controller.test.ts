import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PROBE_IMAGE } from '../../bed/cluster.ts';
import { task } from '../../bed/conformance-subject.ts';
import { newKey } from '../../bed/hosts.ts';
import { ENDPOINT, TestSite } from '../../bed/vsphere/site.ts';

const site = new TestSite('nodes');
const TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';

/** Placed as a real controller is, and unable to start without the provider's Secret. All that it does is clear the taint. */
async function controller(secretName: string): Promise<string> {
  const metadata = { name: 'cloud-controller', namespace: 'kube-system' };
  const labels = { app: metadata.name };
  const clear = `while :; do /programs/kubectl taint nodes --all ${TAINT}- 2>&1; sleep 3; done`;
  const pod = {
    hostNetwork: true,
    serviceAccountName: metadata.name,
    nodeSelector: { 'node-role.kubernetes.io/control-plane': '' },
    tolerations: [{ operator: 'Exists' }],
    containers: [
      {
        name: 'clear',
        image: await PROBE_IMAGE(),
        command: ['sh', '-c', clear],
        volumeMounts: ['programs', 'login'].map((name) => ({ name, mountPath: `/${name}`, readOnly: true })),
      },
    ],
    volumes: [
      { name: 'programs', hostPath: { path: '/usr/local/bin' } },
      { name: 'login', secret: { secretName } },
    ],
  };
  const rbac = 'rbac.authorization.k8s.io';
  const objects = [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: metadata.name },
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
    {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
  ];
  return objects.map((object) => JSON.stringify(object)).join('\n---\n');
}

test("a controller inside the cluster gets the provider's credentials and frees the nodes, also after the state is lost", async () => {
  const provider = await site.subject('own', site.spec(0, { cloudController: true })).open();
  const [addon] = await provider.addons!(task().signal);
  const secret = (await addon!.configuration!(task().signal)).find(({ kind }) => kind === 'Secret')!.metadata.name;

  const cluster = site.cluster('own', {
    ...site.spec(0, { cloudController: true, csi: {} }),
    endpoint: { host: ENDPOINT },
  });
  cluster.stopCloudController();
  const planned = await cluster.plan();
  expect(planned.findings.filter(({ severity }) => severity === 'error')).toEqual([]);
  expect(planned.changes).toEqual(
    expect.arrayContaining(
      ['cloud-controller', 'csi'].map((name) =>
        expect.objectContaining({ action: 'install', subject: { kind: 'Addon', name } }),
      ),
    ),
  );

  const keyFile = join(cluster.cli.directory, 'ops');
  const os = { users: [{ name: 'ops', sshAuthorizedKeys: [(await newKey(keyFile)).public] }] };
  const usual: any = site.spec(0, { cloudController: true });
  const addons = [{ name: 'cloud-controller', content: await controller(secret) }];
  const spec = { ...usual, controlPlane: { ...usual.controlPlane, os }, endpoint: { host: ENDPOINT }, addons };
  const { proof } = await cluster.converge('create', { nodes: 1 }, spec);
  expect(proof.checks).toContainEqual(expect.objectContaining({ name: 'cloud-controller', status: 'passed' }));
  expect(await cluster.kubectl(['get', 'nodes', '-o', 'jsonpath={..providerID}'])).toMatch(/^vsphere:\/\//);
  expect(await cluster.inside('cp-1', 'cat /etc/slipway/record.json')).not.toContain('OPENSSH PRIVATE KEY');
  await cluster.expectSettled();

  await cluster.kubectl(['-n', 'kube-system', 'delete', 'secret', secret]);
  expect((await cluster.plan()).changes).toMatchObject([
    { action: 'configure', subject: { name: 'cloud-controller' } },
  ]);

  const [{ addresses, identity }] = cluster.state.state.machines;
  renameSync(cluster.stateDirectory, join(cluster.cli.directory, 'lost'));
  expect.soft((await cluster.plan()).findings).toContainEqual(expect.objectContaining({ code: 'CLUSTER_EXISTS' }));
  const out = join(cluster.cli.directory, 'adopted.yaml');
  await cluster.cli.ok(
    'adopt',
    cluster.name,
    '--host',
    addresses[0],
    '--user',
    'ops',
    '--key-file',
    keyFile,
    '--out',
    out,
    '--yes',
  );
  expect([cluster.state.state.machines[0].identity, readFileSync(out, 'utf8')]).toEqual([
    identity,
    expect.stringContaining('vsphere'),
  ]);

  const vsphere = { ...usual.provider.vsphere, ssh: { user: 'ops', keyFile } };
  const workers = (site.spec(1) as any).workers;
  await cluster.converge('a worker, with a new login key', { nodes: 2 }, { ...spec, provider: { vsphere }, workers });
  await cluster.kubectl(['-n', 'kube-system', 'get', 'secret', secret]);
  await cluster.delete();
});
