import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { expectFreshCertificates } from '../../bed/aging.ts';
import { ChangingCluster } from '../../bed/changing.ts';
import { Cli } from '../../bed/cli.ts';
import { measured } from '../../bed/cluster.ts';
import { type HostBed, startHosts } from '../../bed/hosts.ts';
import {
  awaitPods,
  installPackages,
  kubeadmInit,
  kubeadmJoin,
  KUBECTL,
  PLAIN,
  plainNetwork,
} from '../../bed/plain-kubeadm.ts';
import { groupOn, providerOf } from '../../bed/ssh-cluster.ts';

const PROCESSES = `for id in $(ps -C containerd,kubelet,etcd,kube-apiserver,kube-scheduler,kube-proxy,coredns -o pid=); do cut -d' ' -f1,2,22 /proc/$id/stat; done
ctr -n k8s.io tasks list | grep RUNNING | tr -s ' ' | sort`;

describe('a cluster made by plain kubeadm', () => {
  const cluster = new ChangingCluster('adopted');
  const { cli, name } = cluster;
  let bed: HostBed;
  const login = () => ['--host', bed.host('cp').address, '--user', bed.user, '--key-file', bed.keyFile];
  const adoption = (...flags: string[]) => ['adopt', name, ...login(), '--out', cluster.file, ...flags];
  const kubectl = async (line: string) => (await bed.on('cp', `${KUBECTL} ${line}`)).trim();
  const onBoth = (script: string) => Promise.all(['cp', 'one'].map((host) => bed.on(host, script)));
  const spec = () => parse(readFileSync(cluster.file, 'utf8')).spec;
  const edited = (edit: (spec: any) => unknown) => {
    const next = spec();
    edit(next);
    return next;
  };
  const expectUnmarked = async () => {
    expect(await onBoth('ls /etc/slipway 2>/dev/null || true')).toEqual(['', '']);
    expect([existsSync(cluster.file), (await cli.ok('list', '-o', 'json')).json.items]).toEqual([false, []]);
  };

  beforeAll(async () => {
    rmSync(cluster.file);
    bed = await startHosts({ names: ['cp', 'one', 'two'], directory: cli.directory });
    await installPackages(bed, 'cp', 'control-plane');
    await Promise.all([kubeadmInit(bed, 'cp'), installPackages(bed, 'one', 'worker')]);
    await kubeadmJoin(bed, 'one', 'cp');
    await kubectl('label node one example.test/tier=gold');
    await kubectl('taint node one example.test/slow=yes:PreferNoSchedule');
    await kubectl("create secret generic kept --from-literal='text=written before the change'");
    await awaitPods(bed, 'cp');
  }, 400_000);
  afterAll(() => bed?.stop().then(() => cluster.forget()));

  test('is refused while another manager is active, and nothing is written', async () => {
    const deployment = '-n kube-system deployment machine-controller';
    // It has more replicas than zero, and no pod that could disturb the later count of containers.
    await kubectl(`create ${deployment} --image ${PLAIN.repository}/pause:3.10 --replicas 0`);
    await kubectl(
      `patch ${deployment} -p '{"spec":{"replicas":1,"template":{"spec":{"nodeSelector":{"no":"where"}}}}}'`,
    );
    expect((await cluster.expectFailure('OTHER_MANAGER', ...adoption('--yes'))).message).toContain(
      'machine-controller',
    );
    await cluster.expectFailure('CONSENT_NEEDED', ...adoption('--take-over'));
    const { json } = await cli.ok(...adoption('--take-over', '--dry-run', '-o', 'json'));
    expect(json.findings).toMatchObject([{ code: 'OTHER_MANAGER', severity: 'warning' }]);
    await expectUnmarked();
    await kubectl(`delete ${deployment} --cascade=foreground`);
  });

  test('is compared with a file, and refused if that is of another cluster', async () => {
    const file = join(cli.directory, 'other.yaml');
    const hosts = {
      provider: providerOf(bed),
      controlPlane: groupOn(bed, 'cp'),
      workers: [{ name: 'all', ...groupOn(bed, 'one') }],
    };
    writeFileSync(file, stringify({ metadata: { name }, spec: { ...hosts, network: { services: ['10.44.0.0/16'] } } }));
    const finding = await cluster.expectFailure('ADOPT_FILE_DIFFERS', 'adopt', '-f', file);
    expect(finding).toMatchObject({ message: expect.stringContaining(PLAIN.services), location: { file } });
    await expectUnmarked();
  });

  test('is adopted after a kill, with no container restarted, and its plan is empty', async () => {
    const before = await onBoth(PROCESSES);
    const killed = cli.start(...adoption());
    await killed.saw(/marking the machine/);
    killed.child.kill('SIGKILL');
    await killed.done;
    const id = (await bed.on('cp', 'cat /etc/slipway/stamps/cluster')).trim();

    const { json, seconds } = await cli.ok(...adoption('-o', 'json'));
    measured('adoption of 1 + 1 hosts', seconds);
    expect(json).toMatchObject({ id, version: PLAIN.version, findings: [] });
    expect(spec()).toMatchObject({
      kubernetes: { certSANs: ['api.example.test'], kubelet: { config: { maxPods: 77 } } },
      network: { plugin: 'none', pods: [PLAIN.pods], services: [PLAIN.services], dnsDomain: PLAIN.dnsDomain },
      workers: [{ labels: { 'example.test/tier': 'gold' }, kubelet: { extraArgs: { 'event-qps': '7' } } }],
    });
    expect(spec().endpoint).toBeUndefined();
    await cluster.expectSettled();
    expect.soft((await cli.ok('plan', name, '-o', 'json')).json).toEqual({ findings: [], changes: [] });
    expect(await onBoth(PROCESSES)).toEqual(before);
    expect((await cluster.verify()).problems).toEqual({});
    expect.soft((await cli.run('status', name, '-o', 'json')).json).toMatchObject({ healthy: true });
  });

  test('is scaled, and its old machines are left alone', async () => {
    const kubelets = await onBoth('pgrep -x kubelet');
    const { file, routes } = plainNetwork(bed, 'two');
    const extra = { name: 'extra', ...groupOn(bed, 'two'), files: [file], commands: { before: routes } };
    const { changes } = await cluster.change(
      'adding a worker to an adopted cluster',
      edited(({ workers }) => workers.push(extra)),
    );
    expect(cluster.touched(changes)).toEqual(['two']);
    expect(await kubectl('get node two -o jsonpath={.status.capacity.pods}')).toBe('77');
    expect(await onBoth('pgrep -x kubelet')).toEqual(kubelets);
  });

  test("a first change that fails puts the packages' layout back", async () => {
    const good = spec();
    cluster.write(edited(({ workers }) => (workers[0].kubelet.extraArgs['no-such-flag'] = '1')));
    await cluster.expectFailure('ROLLED_BACK', 'apply', '-f', cluster.file, '--yes', '--timeout', '4m');
    expect(await bed.on('one', 'readlink /proc/$(pgrep -x kubelet)/exe; ls /usr/local/bin')).toBe('/usr/bin/kubelet\n');
    cluster.write(good);
    await cluster.expectSettled();
  });

  test('is upgraded, and keeps its own settings', async () => {
    const own = () =>
      Promise.all([
        onBoth('cat /etc/containerd/config.toml /etc/cni/net.d/*; stat -c %i /opt/cni/bin/ptp'),
        kubectl('-n kube-system get configmap coredns kube-proxy -o jsonpath={..data}'),
        kubectl('-n kube-system get deployment coredns -o jsonpath={.spec.replicas}{.spec.template.spec}'),
        kubectl('get nodes -o jsonpath={..spec.taints}{..capacity.pods}{..labels}'),
      ]);
    const before = await own();
    await cluster.change(
      'upgrading an adopted cluster of 1 + 2',
      edited(({ kubernetes }) => (kubernetes.version = '1.34.3')),
    );
    await cluster.expectVersion('1.34.3');
    await cluster.expectData();
    expect.soft(await own()).toEqual(before);
    expect(await bed.on('one', 'tr "\\0" " " </proc/$(pgrep -x kubelet)/cmdline')).toMatch(
      /^\/usr\/local\/bin\/kubelet .*--event-qps=7/,
    );
    expect(await bed.on('cp', 'openssl x509 -noout -text </etc/kubernetes/pki/apiserver.crt')).toContain(
      'api.example.test',
    );
    expect(await bed.on('cp', 'cat /etc/kubernetes/manifests/etcd.yaml')).toContain('--quota-backend-bytes=3000000000');
    const images = (await kubectl('-n kube-system get pods -o jsonpath={..spec.containers[*].image}')).split(' ');
    expect(
      images.filter((image) => !image.startsWith(`${PLAIN.repository}/`) || image.includes(PLAIN.version)),
    ).toEqual([]);
    await cluster.expectSettled();
  });

  test('another Slipway is refused unless it takes over, and then this state is stale until it is rebuilt', async () => {
    const other = new Cli();
    onTestFinished(() => rmSync(other.directory, { recursive: true }));
    const again = ['adopt', name, ...login(), '--out', join(other.directory, 'spec.yaml'), '--yes'];
    const refused = await other.run(...again, '-o', 'json');
    expect(refused.json.error).toMatchObject({ code: 'OTHER_MANAGER', message: expect.stringContaining(cli.home) });
    await other.ok(...again, '--take-over');
    await cluster.expectRefusal('STATE_STALE');
    await cluster.expectFailure('STATE_STALE', ...again);
    await cli.ok(...again, '--take-over');
    await cluster.expectSettled();
  });

  test('a lost state comes back with its id', async () => {
    expect(await bed.on('cp', 'cat /etc/slipway/record.json')).not.toContain('PRIVATE KEY');

    const { id, machines, adopted, pki } = cluster.state.state;
    rmSync(cli.home, { recursive: true });
    expect((await cluster.expectFailure('HOST_IN_OTHER_CLUSTER', 'plan', '-f', cluster.file)).fix).toContain(
      'slipway adopt',
    );
    const { json, seconds } = await cli.ok(
      'adopt',
      name,
      ...login(),
      '--out',
      join(cli.directory, 'again.yaml'),
      '-o',
      'json',
    );
    measured('recovery of a lost state over SSH', seconds);
    expect(json.outcome).toBe('recovered');
    expect(cluster.state.state).toMatchObject({ id, machines, adopted, pki: { ca: pki.ca, etcdCa: pki.etcdCa } });
    await cluster.expectSettled();
    expect((await cli.ok('plan', '-f', json.specPath, '-o', 'json')).json.changes).toEqual([]);
  });

  test('its certificates are renewed', async () => {
    expect((await cli.ok('certs', 'renew', name, '--yes', '-o', 'json')).json.proof.ok).toBe(true);
    await expectFreshCertificates(cluster);
    await cluster.expectSettled();
  });

  test('a worker goes back to its packages as the manual says', async () => {
    await kubectl('drain one --ignore-daemonsets');
    await bed.on(
      'one',
      `rm /etc/systemd/system/kubelet.service{,.d/20-slipway.conf} /usr/local/bin/kube{let,adm,ctl}
      systemctl daemon-reload; systemctl reenable kubelet; systemctl restart kubelet`,
    );
    // The bed's packages are still those of the earlier version.
    await kubectl(`wait node one --for=jsonpath={.status.nodeInfo.kubeletVersion}=v${PLAIN.version} --timeout 60s`);
    await kubectl('uncordon one');
    await awaitPods(bed, 'cp');
    expect(await bed.on('one', 'readlink /proc/$(pgrep -x kubelet)/exe')).toBe('/usr/bin/kubelet\n');
  });
});
