import { expect, test } from 'vitest';
import { identityFindings } from './access.ts';

test.each([
  ['jane', 'system:masters', /every authorization check/],
  ['system:node:a', 'dev', /Kubernetes' own/],
  ['jane', 'system:nodes', /Kubernetes' own/],
  ['kubernetes-admin', 'dev', /audit log/],
  ['', 'dev', /is empty/],
  ['jane\n', 'dev', /does not show/],
  ['jane', 'dev,ops', /comma/],
  ['j'.repeat(257), 'dev', /longer/],
])('the user %j in the group %j is refused', (user, group, cause) => {
  expect(identityFindings({ user, groups: [group] })).toMatchObject([{ message: expect.stringMatching(cause) }]);
});

test('addresses, full names and directory groups are taken', () => {
  for (const user of ['jane@example.com', 'Zoë Müller', 'oidc:jane'])
    expect(identityFindings({ user, groups: ['cn=dev,dc=example', 'kubeadm:cluster-admins'] })).toEqual([]);
});
