import { renderKubeconfig } from '../kubeadm/kubeconfig.ts';
import { DAY_MS, expiryOf, type Identity, issueClientCertificate } from '../kubeadm/pki.ts';
import { refuseOnErrors } from '../model/error.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import { quoted } from '../util/text.ts';
import { certificateFindings } from './certs/findings.ts';
import { statusesOf } from './certs/survey.ts';
import type { Context } from './context.ts';
import { serverOf } from './kubeconfig.ts';
import { readCluster } from './lookup.ts';

const LONGEST_NAME = 256;
const ADMINS = 'kubeadm:cluster-admins';
const TAKEN_USERS = /^(slipway|slipway-admin|kubernetes-admin|kubernetes-super-admin|kube-apiserver-kubelet-client)$/;

export const LONGEST_ACCESS_MS = 30 * DAY_MS;

export interface Access {
  readonly name: string;
  readonly content: string;
  readonly expiresAt: string;
  readonly warnings: readonly Finding[];
}

function objectionTo(kind: 'User' | 'Group', name: string): [why: string, fix: string] | undefined {
  const retype = 'Give the name as your role bindings spell it.';
  if (name.trim() === '') return ['is empty', retype];
  if (name !== name.trim() || /[\p{Cc}\p{Cf}]/u.test(name))
    return ['has a blank at one end, or a character that does not show', retype];
  if (name.length > LONGEST_NAME) return [`is longer than ${LONGEST_NAME} characters`, retype];
  if (name === 'system:masters' && kind === 'Group')
    return [
      'passes every authorization check, so nothing could take its rights away',
      `For an administrator, use --group ${ADMINS} or a group that you bind to cluster-admin.`,
    ];
  if (name.startsWith('system:'))
    return [
      "is one of Kubernetes' own, and would get the rights of a component, a node or a service account",
      'Choose a name that does not begin with "system:".',
    ];
  if (kind === 'User' && TAKEN_USERS.test(name))
    return [
      "is one of the cluster's own, and the audit log could not tell the two apart",
      "Use the person's own name.",
    ];
  // A directory's distinguished names hold commas of their own.
  if (kind === 'Group' && name.includes(',') && !name.includes('='))
    return ['would be one group with a comma in its name', 'Repeat --group for each group.'];
  return undefined;
}

export function identityFindings({ user, groups }: Pick<Identity, 'user' | 'groups'>): Finding[] {
  return [['User', user] as const, ...groups.map((group) => ['Group', group] as const)].flatMap(
    ([kind, name]): Finding[] => {
      const [why, fix = ''] = objectionTo(kind, name) ?? [];
      return why
        ? [
            {
              code: 'IDENTITY_REFUSED',
              severity: 'error',
              subject: { kind, name },
              message: `The ${kind.toLowerCase()} ${quoted(name)} ${why}.`,
              fix,
            },
          ]
        : [];
    },
  );
}

/** A kubeconfig for another person. It is signed here, so it needs no API, and nothing of it is stored. */
export async function grantAccess(context: Context, given: string | undefined, identity: Identity): Promise<Access> {
  refuseOnErrors(identityFindings(identity), { badInput: true });
  const { value: record } = await readCluster(context, given);
  const { name } = record.cluster.metadata;
  const server = serverOf(record);
  refuseOnErrors(
    certificateFindings(
      name,
      statusesOf(record.pki, new Map()).filter((each) => each.name === 'ca'),
    ),
  );
  const login = await issueClientCertificate(record.pki.ca, { ...identity, groups: [...new Set(identity.groups)] });
  const expiresAt = new Date(expiryOf(login)).toISOString();
  const warning = (code: Uppercase<string>, message: string, fix: string): Finding => ({
    code,
    severity: 'warning',
    subject: clusterSubject(name),
    message,
    fix,
  });
  const warnings = [
    warning(
      'ACCESS_IRREVOCABLE',
      `This access to ${name} lasts until ${expiresAt}, and cannot be revoked.`,
      identity.groups.includes(ADMINS)
        ? `${ADMINS} may do everything, and all administrators depend on its binding. Prefer a group of your own.`
        : 'It has the rights that role bindings give its user and groups. To end them sooner, delete those bindings.',
    ),
    ...(/^https:\/\/(127\.|\[::1\]|localhost:)/.test(server)
      ? [
          warning(
            'ENDPOINT_LOCAL',
            `The API of ${name} is at ${server}, which only this computer reaches.`,
            'Use the kubeconfig here, or through a tunnel.',
          ),
        ]
      : []),
  ];
  return {
    name,
    content: renderKubeconfig(`${identity.user}@slipway-${name}`, server, record.pki.ca.certificate, login),
    expiresAt,
    warnings,
  };
}
