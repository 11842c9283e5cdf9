import { readFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { measured, TestCluster } from '../../bed/cluster.ts';
import { podman } from '../../bed/seal.ts';
import { startSpareNode } from '../../bed/spare.ts';
import { expectPage, expectWorkloadToServe } from '../../bed/workload.ts';

describe('examples/local-ha.yaml', () => {
  const cluster = new TestCluster('ha', parse(readFileSync('examples/local-ha.yaml', 'utf8')).spec);
  const { cli, name } = cluster;
  afterAll(() => cluster.dispose());

  test('passes the whole proof, and serves a workload', async () => {
    const { json, seconds } = await cluster.apply();
    measured('apply of 3 + 2', seconds);
    expect(json.proof.checks.filter(({ name: check }) => check.startsWith('pod-network-mtu/'))).toHaveLength(5);
    await expectWorkloadToServe(cluster);
    const again = await cluster.apply();
    expect(again.json.changes).toEqual([]);
    measured('second apply of 3 + 2', again.seconds);
  });

  test('nothing that is stored or on disk could found etcd again', async () => {
    expect(
      await cluster.kubectl(['get', 'configmap', 'kubeadm-config', '-n', 'kube-system', '-o', 'yaml']),
    ).not.toMatch(/initial-cluster|patches/);
    for (const machine of ['cp-1', 'cp-2', 'cp-3']) {
      const flags = (await cluster.on(machine, 'grep -rh initial-cluster /etc/kubernetes/manifests'))
        .split('\n')
        .map((line) => line.trim());
      expect(flags).toEqual([
        expect.stringMatching(/^- --initial-cluster=[^,]+$/),
        '- --initial-cluster-state=existing',
      ]);
    }
  });

  test.each(['cp-1', 'cp-2', 'cp-3'])('with %s stopped, only the checks on it fail', async (machine) => {
    podman('stop', '-t', '0', cluster.machine(machine));
    const { problems, code } = await cluster.verify('2m');
    expect(code).toBe(1);
    expect(problems).toHaveProperty([`api-server/${machine}`]);
    expect(Object.entries(problems).filter(([check]) => !check.endsWith(`/${machine}`))).toEqual([]);
    expect((await cli.run('status', name, '-o', 'json')).json).toMatchObject({ healthy: false });
    const { json } = await cluster.apply();
    expect(json.changes).toMatchObject([{ action: 'start', subject: { name: cluster.machine(machine) } }]);
  });

  test('stop and start bring it back whole', async () => {
    await cli.ok('stop', name);
    expect(podman('ps', '--format={{.Names}}')).not.toContain(name);
    expect((await cli.run('status', name, '-o', 'json')).json.machines.map(({ state }) => state)).toEqual(
      Array(5).fill('stopped'),
    );
    measured('start of 3 + 2', (await cli.ok('start', name)).seconds);
    await expectPage(cluster);
  });

  test('a plain kubeadm join adds a control plane', async () => {
    const spare = cluster.machine('spare');
    // Two cores carry five nodes.
    podman('stop', '-t', '0', cluster.machine('general-2'));
    await startSpareNode(cluster, spare);
    // kubeadm carries only the PKI over. The key that encrypts Secrets, and the audit policy, are the user's to copy.
    const settings = await cluster.on('cp-2', 'tar -C /etc/kubernetes -c api-server | base64 -w0');
    podman('exec', spare, 'sh', '-c', `echo ${settings} | base64 -d | tar -C /etc/kubernetes -x`);
    const key = (await cluster.on('cp-2', 'kubeadm init phase upload-certs --upload-certs 2>/dev/null'))
      .split('\n')
      .at(-1);
    const join = await cluster.on('cp-2', 'kubeadm token create --print-join-command');
    podman(
      'exec',
      spare,
      'sh',
      '-c',
      `${join} --control-plane --certificate-key ${key} --ignore-preflight-errors SystemVerification`,
    );
    await cluster.kubectl(['wait', `node/${spare}`, '--for=condition=Ready', '--timeout=120s']);
    const login =
      '--cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key';
    const { members } = JSON.parse(
      await cluster.on('cp-1', `curl -sS ${login} -d '{}' https://127.0.0.1:2379/v3/cluster/member/list`),
    );
    expect(members.filter(({ isLearner }) => !isLearner).map((member) => member.name)).toContain(spare);
    podman('rm', '--force', '--volumes', '--time=0', spare);
  });

  test('with every control plane removed, apply refuses to found an empty cluster', async () => {
    podman(
      'rm',
      '--force',
      '--volumes',
      '--time=0',
      ...['cp-1', 'cp-2', 'cp-3'].map((machine) => cluster.machine(machine)),
    );
    const { code, json } = await cli.run('apply', '-f', cluster.file, '--yes', '-o', 'json');
    expect([code, json.error.code]).toEqual([1, 'QUORUM_LOST']);
    expect(podman('ps', '--all', '--format={{.Names}}')).not.toContain(`${name}-cp-`);
  });
});
