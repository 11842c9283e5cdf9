import { few } from '../../util/words.ts';
import type { CertificateFacts, HostState } from '../snapshot.ts';
import { type Fault, onMachine, quote } from './fault.ts';
import { lastMatch, parseLog } from './log-lines.ts';
import type { Inspected, View } from './view.ts';
import { groupBy, inSeconds } from './words.ts';

const CA = '/etc/kubernetes/pki/ca.crt';

const nameOf = ({ path }: CertificateFacts): string =>
  path.startsWith('served:') ? `the certificate served on port ${path.slice(7)}` : path;

/** An authority outweighs the rest, since no renewal helps while it is out of date. */
function renewal(named: readonly CertificateFacts[], cluster: string | undefined): string {
  const authority = named.find(({ path }) => path.endsWith('ca.crt'));
  if (authority)
    return `${authority.path} is a certificate authority, which \`slipway certs renew\` cannot renew. Replace it by hand, and everything that it signed.`;
  return `Run \`${['slipway certs renew', cluster].filter(Boolean).join(' ')}\`. It also works while the API is down.`;
}

/** Files get left behind, and the kubelet's self-signed serving certificate is verified by nobody. */
const isInUse = ({ manifests = {} }: HostState, path: string): boolean =>
  /^served:(?!10250)|-current\.pem$|\/kubelet\.conf$/.test(path) ||
  path === CA ||
  Object.values(manifests).some((text) => text.includes(path));

export function* validity(view: View): Iterable<Fault> {
  for (const { name, host } of view.inspected) {
    const expired = (host.certificates ?? []).filter(({ notAfter }) => view.age(notAfter, 0) > 0);
    const early = (host.certificates ?? []).filter(({ notBefore }) => view.age(notBefore, 0) < -300);
    for (const list of [expired, early]) {
      // A port that serves a bad file adds nothing to that file.
      const files = list.filter(({ path }) => !path.startsWith('served:'));
      const inUse = list.filter(({ path }) => isInUse(host, path));
      const named =
        [files.filter((file) => inUse.includes(file)), inUse, files, list].find(({ length }) => length > 0) ?? [];
      const [first] = named;
      if (!first) continue;
      const lines = [host.journals?.kubelet, ...(host.logs ?? []).map(({ text }) => text)].flatMap((text) =>
        parseLog(text, view.now),
      );
      const state =
        list === expired
          ? `expired ${inSeconds(view.age(first.notAfter))} ago`
          : `is not valid until ${first.notBefore}`;
      const vital = named.some(({ path }) => isInUse(host, path));
      const harmless = !vital && !named.some(({ path }) => path.endsWith('/admin.conf'));
      yield onMachine(name, list === expired ? 'CERTIFICATE_EXPIRED' : 'CERTIFICATE_NOT_YET_VALID', {
        summary: (where) => `On ${where}, ${few(named.map(nameOf))} ${state}.`,
        group: named.map(({ path }) => path).join(),
        evidence: [
          ...list
            .slice(0, 4)
            .map((each) => quote(`${name}: ${each.path}`, `valid from ${each.notBefore} to ${each.notAfter}`)),
          quote('log', lastMatch(lines, /expired or is not yet valid/)),
        ],
        fix:
          list === expired
            ? renewal(named, view.snapshot.cluster?.name)
            : `Correct the clock of ${name} if it is behind. Otherwise: ${renewal(named, view.snapshot.cluster?.name)}`,
        breaks: !vital ? [`downlink/${name}`] : [`certificates/${name}`],
        suspect: harmless,
        permanent: list === expired && vital,
      });
    }
  }
}

/** A machine whose CA is not that of the others still belongs to an earlier cluster. */
export function* authorities(view: View): Iterable<Fault> {
  const caOf = ({ host }: Inspected): string | undefined =>
    host.certificates?.find(({ path }) => path === CA)?.fingerprint;
  const weight = (group: readonly Inspected[]): number =>
    group.length + 2 * group.filter(({ name }) => view.nodes.has(name)).length;
  const [ours, ...others] = [...groupBy(view.inspected, caOf).values()].sort((a, b) => weight(b) - weight(a));
  for (const machine of others.flat()) {
    const { name, host } = machine;
    const running = (host.listeners ?? []).filter(({ process = '' }) => /^(kube-(api|sch|con)|etcd)/.test(process));
    const still = running.length > 0 ? ', and its control plane still holds its ports' : '';
    yield onMachine(name, 'LEFTOVER_CONTROL_PLANE', {
      summary: (where) => `${where} has the CA of another cluster${still}.`,
      evidence: [
        quote(`${name}: ${CA}`, `${caOf(machine)}, where ${ours?.[0]?.name} has ${ours?.[0] && caOf(ours[0])}`),
        quote(`${name}: listeners`, running.map(({ process, port }) => `${process} on port ${port}`).join(', ')),
      ],
      fix: "If the earlier cluster is no longer wanted, run `kubeadm reset` there and apply again. Otherwise restore this cluster's ca.crt.",
      breaks: [`host/${name}`, `certificates/${name}`],
    });
  }
}
