import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { measured } from '../../bed/cluster.ts';
import { loseSandboxImage } from './cases/hosts.ts';
import { examine, printTimes, sharedBed, SMALL } from './harness.ts';

const shared = sharedBed('explained', SMALL);

function fileOf(name: string, content: object): string {
  const path = join(shared.bed.cli.directory, name);
  writeFileSync(path, stringify(content));
  return path;
}

test('no cause is reported in 20 runs on a healthy cluster, half of them during a rollout', async () => {
  const { bed } = shared;
  const times = [];
  const run = async (name: string) => {
    const { seconds, ...diagnosis } = await examine(bed, name);
    times.push(seconds);
    expect.soft(diagnosis, name).toEqual({ healthy: true, causes: [], unchecked: [] });
  };
  for (let index = 0; index < 10; index++) await run(`healthy-${index}`);
  const command = ['sh', '-c', 'sleep 3; touch /dev/shm/up; exec sleep 3600'];
  const readinessProbe = { exec: { command: ['test', '-e', '/dev/shm/up'] }, periodSeconds: 2 };
  await bed.create([await bed.app(undefined, { command, readinessProbe }, 3)]);
  for (let index = 0; index < 10; index++) {
    const target = index === 3 ? ['deployment/coredns', '-n', 'kube-system'] : ['deployment/app'];
    if (index % 3 === 0) await bed.kubectl(['set', 'env', ...target, `ROUND=${index}`]);
    else await bed.kubectl(['scale', 'deployment/app', `--replicas=${2 + (index % 3)}`]);
    await run(`healthy-rollout-${index}`);
  }
  printTimes('doctor on a healthy cluster', times);
});

test('through a kubeconfig it writes nothing, and says what its rights keep from it', async () => {
  const { bed } = shared;
  const admin = join(bed.stateDirectory, 'kubeconfig');
  const writes = () =>
    bed.on(
      'cp-1',
      `grep '"userAgent":"slipway"' /var/log/kubernetes/audit/audit.log | grep -cE '"verb":"(create|patch|update|delete)"'`,
    );
  const before = await writes();
  expect((await examine(bed, 'healthy-kubeconfig', ['--kubeconfig', admin])).causes).toEqual([]);
  expect(await writes()).toBe(before);

  await bed.create([await bed.app(undefined, { command: ['sh', '-c', 'echo "fatal: no database"; exit 3'] })]);
  await bed.kubectl(['create', 'rolebinding', 'viewer', '--clusterrole=view', '--serviceaccount=default:default']);
  const config = parse(readFileSync(admin, 'utf8'));
  config.users[0].user = { token: await bed.kubectl(['create', 'token', 'default']) };
  await bed.shows(/CrashLoopBackOff/, 'pods');
  const limited = await examine(bed, 'limited-rights', ['--kubeconfig', fileOf('viewer', config)]);
  expect(limited.causes[0]).toMatchObject({ code: 'CONTAINER_CRASHING', subject: { kind: 'Deployment', name: 'app' } });
  expect(JSON.stringify(limited.causes[0])).toContain('fatal: no database');
  expect(limited.unchecked.join()).toMatch(/nodes/i);
});

test('status names the cause', async () => {
  const { bed } = shared;
  await bed.change('general-2', 'systemctl stop kubelet', 'systemctl start kubelet');
  const { json, code, seconds } = await bed.cli.run('status', '-o', 'json');
  measured('status', seconds);
  expect([code, json.healthy]).toEqual([1, false]);
  expect(json.findings[0]).toMatchObject({ code: 'KUBELET_STOPPED', subject: { name: bed.machine('general-2') } });
});

test('an empty image is refused before anything is installed', async () => {
  const { bed } = shared;
  const { json, code } = await bed.cli.run(
    'install',
    fileOf('empty.yaml', await bed.app(undefined, { image: '' })),
    '-o',
    'json',
  );
  expect(code).toBe(2);
  expect(json.error.message).toMatch(/app.*image|image.*app/);
});

test('a wait that may yet end shows the likely cause, and its timeout carries it', async () => {
  const { bed } = shared;
  const app = await bed.app(undefined, { resources: { requests: { cpu: '5000' } } });
  bed.later(() => bed.kubectl(['delete', 'deployment', 'app']));
  const install = bed.cli.start('install', fileOf('greedy.yaml', app), '--timeout', '25s', '-o', 'json');
  await install.saw(/likely cause: .*cpu/i);
  const { json, code } = await install.done;
  expect([code, json.error.code]).toEqual([1, 'TIMEOUT']);
  expect(json.error.evidence[0]).toMatchObject({ source: 'likely cause', text: expect.stringMatching(/cpu/i) });
});

test('apply stops early on a cause that cannot heal, and leaves a bundle and the way to resume', async () => {
  const { bed } = shared;
  // Under its seal the edit would count as drift, and apply would put it right.
  await bed.change('general-2', 'mv /etc/slipway/seals/node /root/seal', 'mv /root/seal /etc/slipway/seals/node');
  await loseSandboxImage(bed);
  bed.write({ ...SMALL, addons: [{ name: 'app', manifest: fileOf('app.yaml', await bed.app('general-2')) }] });
  const { json, code, stderr, seconds } = await bed.cli.run(
    'apply',
    '-f',
    bed.file,
    '--yes',
    '--timeout',
    '3m',
    '-o',
    'json',
  );
  measured('apply with a cause that cannot heal', seconds);
  expect([code, json.error.code]).toEqual([1, 'SANDBOX_IMAGE_MISSING']);
  expect(stderr).toMatch(/slipway apply/);
  const bundle = /\/\S+\.tar\.gz/.exec(stderr)![0];
  expect((await bed.cli.run('doctor', '--from', bundle, '-o', 'json')).json.causes[0].code).toBe(
    'SANDBOX_IMAGE_MISSING',
  );

  await bed.mend();
  expect((await bed.apply()).json.proof.ok).toBe(true);
});
