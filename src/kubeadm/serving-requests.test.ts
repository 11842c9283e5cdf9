import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { allowedNames } from './serving-renewal.ts';
import { awaitingCertificate, objectionTo } from './serving-requests.ts';

const machine = { name: 'w1', addresses: ['192.0.2.1', 'fd00::1'] };
const own = '/O=system:nodes/CN=system:node:w1';
const folder = mkdtempSync(join(tmpdir(), 'slipway-csr-'));
afterAll(() => rmSync(folder, { recursive: true }));

function request(subject: string, names: string): string {
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', join(folder, 'key')];
  const extension = names ? ['-addext', `subjectAltName=${names}`] : [];
  return execFileSync('openssl', ['req', '-new', ...key, '-subj', subject, ...extension], { stdio: 'pipe' }).toString(
    'base64',
  );
}

/** Runs the control planes' script with the real openssl, and a kubectl that offers one request and notes approvals. */
function timerApproves(encoded: string, user: string): boolean {
  const kubectl = `#!/bin/sh
case $* in
  'get csr'*) echo ${encoded} ${user} csr-abc12 ;;
  *configmap*'"w1"'*) echo ${allowedNames(machine)} ;;
  'certificate approve csr-abc12') echo approved ;;
esac`;
  writeFileSync(join(folder, 'kubectl'), kubectl, { mode: 0o755 });
  const env = { PATH: `${folder}:${process.env.PATH}` };
  return (
    execFileSync('sh', ['-c', readFileSync('assets/kubeadm/approve-renewals.sh', 'utf8')], { env })
      .toString()
      .trim() === 'approved'
  );
}

test.each([
  ['its own names', 'system:node:w1', own, 'DNS:w1,IP:192.0.2.1,IP:fd00:0::1', true],
  ['some of them', 'system:node:w1', own, 'IP:192.0.2.1', true],
  ["another's address", 'system:node:w1', own, 'DNS:w1,IP:192.0.2.2', false],
  ["the API's name", 'system:node:w1', own, 'DNS:w1,DNS:kubernetes', false],
  ['a name that begins like its own', 'system:node:w1', own, 'DNS:w1.example', false],
  ['its address as a DNS name', 'system:node:w1', own, 'DNS:192.0.2.1', false],
  ['a URI', 'system:node:w1', own, 'DNS:w1,URI:w1', false],
  ['no name', 'system:node:w1', own, '', false],
  ['another requester', 'system:node:w2', own, 'DNS:w1', false],
  ['another group', 'system:node:w1', '/O=system:masters/CN=system:node:w1', 'DNS:w1', false],
  ['a second group', 'system:node:w1', `/O=system:masters${own}`, 'DNS:w1', false],
])('apply and the timer agree on a request with %s', (_what, username, subject, names, approved) => {
  const spec = { request: request(subject, names), username, groups: ['system:nodes'], usages: ['server auth'] };
  expect(objectionTo({ metadata: { name: 'csr-abc12' }, spec }, machine) === undefined).toBe(approved);
  expect(timerApproves(spec.request, username)).toBe(approved);
});

test('a kubelet that asks again only for the addresses that a cloud controller added does not count as waiting', () => {
  const asking = (names: string, status = {}) => ({
    metadata: { name: 'csr' },
    spec: { username: 'system:node:w1', request: request(own, names) },
    status,
  });
  const issued = asking('IP:192.0.2.1', { certificate: 'x', conditions: [{ type: 'Approved', status: 'True' }] });
  const [same, wider] = [asking('IP:192.0.2.1'), asking('IP:192.0.2.1,IP:203.0.113.1')];
  expect(awaitingCertificate([issued, wider], true).size).toBe(0);
  expect(awaitingCertificate([issued, wider], false).size).toBe(1);
  expect(awaitingCertificate([issued, same], true).size).toBe(1);
  expect(awaitingCertificate([wider], true).size).toBe(1);
});
