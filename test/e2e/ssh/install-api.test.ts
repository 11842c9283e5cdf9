import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { deliver } from '../../../src/addons/install.ts';
import { freePort } from '../../bed/api-server.ts';
import { succeeding } from '../../bed/cli.ts';
import { selfSigned } from '../../fixtures/webhook/certificate.ts';
import {
  cli,
  cluster,
  configMap,
  FIXTURES,
  helm,
  IMAGE,
  install,
  installing,
  manifest,
  PATIENT,
  render,
  server,
  settings,
  signal,
  task,
  useApiServer,
} from './addon-bed.ts';

useApiServer();

describe('install', () => {
  test('takes a chart from a repository, at a version and with values', async () => {
    const folder = join(cli.directory, 'repository');
    for (const version of ['1.0.0', '2.0.0'])
      await helm('package', join(FIXTURES, 'chart'), '-d', folder, '--version', version);
    await helm('repo', 'index', folder);
    const port = await freePort();
    const repository = createHttpServer((request, reply) => reply.end(readFileSync(join(folder, request.url!)))).listen(
      port,
      '127.0.0.1',
    );
    onTestFinished(() => void repository.close());
    const values = manifest('values', { greeting: 'from the file', extra: false });
    const flags = [
      '--name',
      'pulled',
      '-n',
      'pulled',
      '--version',
      '1.0.0',
      '--values',
      values,
      '--set',
      'greeting=a\\,b',
    ];
    const { json: result } = await succeeding(install('notes', '--repo', `http://127.0.0.1:${port}`, ...flags));
    expect(result.release).toEqual({ name: 'pulled', namespace: 'pulled' });
    expect((await helm('list', '-n', 'pulled', '-o', 'json')).json).toMatchObject([{ chart: 'notes-1.0.0' }]);
    expect((await configMap('pulled', 'pulled')).data).toMatchObject({ greeting: 'a,b', kubernetes: 'v1.34.3' });
    expect(await configMap('pulled', 'pulled-extra')).toBeUndefined();
  });

  test('names the hook that helm waits for, and recovers a release that was left pending', async () => {
    const stuck = installing(
      join(FIXTURES, 'web-chart'),
      '--name=stuck',
      '-n',
      'stuck',
      '--set',
      `image=${IMAGE},hook=true`,
    );
    await stuck.saw(/helm waits for its hook Job stuck\/stuck-migrate/);
    stuck.child.kill('SIGINT');
    expect((await stuck.done).code).toBe(130);
    // Whether helm had the time to record its end or not, this is what a kill leaves.
    const pending = { metadata: { labels: { status: 'pending-install' } } };
    await server.api.patch('/api/v1/namespaces/stuck/secrets/sh.helm.release.v1.stuck.v1', pending, 'merge', signal);
    await succeeding(install(join(FIXTURES, 'chart'), '--name=stuck', '-n', 'stuck'));
    expect((await helm('history', 'stuck', '-n', 'stuck', '-o', 'json')).json).toMatchObject([
      { revision: 1, status: 'deployed' },
    ]);
  });

  test('refuses at once a field that the API does not have', async () => {
    const { code, json: result } = await install(
      manifest('typo', { ...settings('typo'), dtaa: {} }),
      '--timeout',
      '60s',
    );
    expect([code, result.error.code]).toEqual([1, 'ADDON_REFUSED']);
    expect(result.error.message).toMatch(/ConfigMap default\/typo.*dtaa/);
  });

  test('waits for a webhook that is not up, both to admit its objects and to answer', async () => {
    const [port, { cert, key }] = [await freePort(), selfSigned('127.0.0.1')];
    const hook = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'late' },
      webhooks: [
        {
          name: 'late.slipway.test',
          clientConfig: { url: `https://127.0.0.1:${port}/admit`, caBundle: btoa(cert) },
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'late' } },
          rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
        },
      ],
    };
    const first = installing(manifest('late', hook));
    await first.saw(/webhook\/late\.slipway\.test.*connection refused/);
    const second = installing(manifest('guarded', settings('guarded')), '-n', 'late');
    await second.saw(/ConfigMap late\/guarded: .*failed calling webhook/);
    const webhook = createServer({ cert, key }, async (request, reply) => {
      const { request: review, ...type } = (await json(request)) as any;
      reply
        .setHeader('content-type', 'application/json')
        .end(JSON.stringify({ ...type, response: { uid: review.uid, allowed: true } }));
    }).listen(port, '127.0.0.1');
    onTestFinished(() => void webhook.close().closeAllConnections());
    expect((await succeeding(first.done)).json.checks).toMatchObject([{ status: 'passed' }]);
    await succeeding(second.done);
    expect(await configMap('late', 'guarded')).toBeDefined();
  });

  test("a webhook that reviews pods cannot keep out the add-on's own", async () => {
    const labels = { app: 'gate' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'gate', image: IMAGE }] } };
    const deployment = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'gate' },
      spec: { selector: { matchLabels: labels }, template },
    };
    const webhook = {
      name: 'gate.slipway.test',
      clientConfig: { service: { namespace: 'gate', name: 'gate' } },
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'gate' } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    };
    const hook = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'gate' },
      webhooks: [webhook],
    };
    const [addon] = await render([{ name: 'gate', namespace: 'gate', manifest: manifest('gate', hook, deployment) }]);
    await deliver(cluster, addon!, task);
    expect(await server.api.list('/api/v1/namespaces/gate/pods', signal)).toHaveLength(1);
  });

  // No kubelet runs here, so the test reports what one would.
  test.each([
    ['invalid', { reason: 'InvalidImageName', message: 'invalid reference format' }, /InvalidImageName/],
    ['crashing', { reason: 'CrashLoopBackOff' }, /container server of pod crashing-.* has crashed \d+ times/],
  ])('ends early when a pod is %s', async (name, waiting, message) => {
    const running = installing(join(FIXTURES, 'web-chart'), '--name', name, '-n', name, '--set', `image=${IMAGE}`);
    await running.saw(/0 of 1 pods ready/);
    let restartCount = 0;
    await vi.waitFor(async () => {
      const [pod] = await server.api.list<any>(`/api/v1/namespaces/${name}/pods`, signal);
      const containerStatuses = [
        { name: 'server', image: IMAGE, imageID: '', ready: false, restartCount: restartCount++, state: { waiting } },
      ];
      await server.api.patch(
        `/api/v1/namespaces/${name}/pods/${pod.metadata.name}/status`,
        { status: { containerStatuses } },
        'merge',
        signal,
      );
      expect(running.child.exitCode).toBe(1);
    }, PATIENT);
    expect((await running.done).json.error).toMatchObject({
      code: 'ADDON_FAILED',
      message: expect.stringMatching(message),
    });
  });
});
