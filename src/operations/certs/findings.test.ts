import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { redated } from '../../../test/bed/aging.ts';
import type { Found } from '../../kubeadm/certificates.ts';
import { createAuthority, DAY_MS, issueAdmin, issueClientCertificate } from '../../kubeadm/pki.ts';
import { certificateFindings } from './findings.ts';
import { statusOfFound } from './survey.ts';

const ca = await createAuthority('kubernetes');
const leaf = await issueAdmin(ca);
const statusOf = (form: Found['form'], pem: string, days?: number) =>
  statusOfFound(
    'cp-1',
    { name: form, path: '/p', form, authority: 'ca', roles: [], chain: [new X509Certificate(pem)] },
    days,
  );

test.each([
  ['pair', 31, undefined, []],
  ['pair', 29, undefined, ['warning CERTIFICATE_EXPIRING']],
  ['pair', 59, 60, ['warning CERTIFICATE_EXPIRING']],
  ['kubeconfig', -1, undefined, ['error CERTIFICATE_EXPIRED']],
  ['rotated', 29, undefined, ['warning CERTIFICATE_EXPIRING']],
  ['authority', 366, undefined, []],
  ['authority', 300, undefined, ['warning AUTHORITY_EXPIRING']],
  ['authority', -1, undefined, ['error AUTHORITY_EXPIRED']],
] as const)('a %s with %d days left', async (form, left, days, expected) => {
  const findings = certificateFindings('prod', [
    statusOf(form, await redated(ca, leaf.certificate, Date.now() + left * DAY_MS), days),
  ]);
  expect(findings.map(({ severity, code }) => `${severity} ${code}`)).toEqual(expected);
  for (const { fix } of findings) expect(fix.includes('slipway certs renew prod')).toBe(form !== 'authority');
});

test('a short certificate that its kubelet will renew in time is no worry', async () => {
  const { certificate } = await issueClientCertificate(ca, { user: 'system:node:a', groups: [], lifetimeMs: DAY_MS });
  expect([statusOf('rotated', certificate).status, statusOf('pair', certificate).status]).toEqual([
    'valid',
    'expiring',
  ]);
});
