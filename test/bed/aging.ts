// oxlint-disable vitest/no-standalone-expect -- Tests call these functions.
import { X509Certificate, webcrypto } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as x509 from '@peculiar/x509';
import { expect } from 'vitest';
import { signerOf } from '../../src/kubeadm/pki.ts';
import type { KeyPair } from '../../src/state/record.ts';
import type { TestCluster } from './cluster.ts';

export const DAY = 86_400_000;
export const EVERY_FILE =
  '/etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt /etc/kubernetes/*.conf /var/lib/kubelet/pki/*-current.pem';

/** What a reboot does, after which no program has an old connection or a certificate in memory. */
export const COLD_START = `systemctl stop kubelet
for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do kill -KILL $(pidof $name) 2>/dev/null || true; done
systemctl start kubelet || true`;

type Shell = (script: string) => Promise<string>;

/** The same certificate, for the same key, with a year's life that ends at `until`. No clock is touched. */
export async function redated(authority: KeyPair, pem: string, until: number): Promise<string> {
  const { key, algorithm } = signerOf(authority);
  const { subjectName, issuerName, publicKey, extensions } = new x509.X509Certificate(pem);
  const der = key.export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: subjectName,
    issuer: issuerName,
    publicKey,
    extensions,
    notBefore: new Date(until - 365 * DAY),
    notAfter: new Date(until),
    signingAlgorithm: algorithm,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, algorithm, false, ['sign']),
  });
  return certificate.toString('pem');
}

/** Has the cluster's own authorities sign the certificates in these files again, to end at `until`. */
export async function age(cluster: TestCluster, shell: Shell, files: string, until: number): Promise<void> {
  const { ca, etcdCa, frontProxyCa } = cluster.state.state.pki;
  const aged = async (text: string): Promise<string> => {
    const embedded = /(?<=client-certificate-data: ).+/.exec(text)?.[0];
    if (embedded) return text.replace(embedded, btoa(await aged(atob(embedded))));
    const pem = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/.exec(text)?.[0];
    const leaf = pem && new X509Certificate(pem);
    if (!leaf || leaf.ca) return text;
    const signer = [ca, etcdCa, frontProxyCa].find(({ certificate }) =>
      leaf.verify(new X509Certificate(certificate).publicKey),
    );
    return text.replace(pem, await redated(signer, pem, until));
  };
  const listing = await shell(`for file in ${files}; do [ ! -f $file ] || echo "$file $(base64 -w0 $file)"; done`);
  const writes = listing
    .trim()
    .split('\n')
    .map(async (line) => {
      const [path, content = ''] = line.split(' ');
      return `echo ${btoa(await aged(atob(content)))} | base64 -d >${path}`;
    });
  await shell((await Promise.all(writes)).join('\n'));
}

export function storeCertificate(cluster: TestCluster, pair: 'ca' | 'admin', certificate: string): void {
  const stored = cluster.state;
  stored.state.pki[pair].certificate = certificate;
  writeFileSync(join(cluster.stateDirectory, 'state.json'), JSON.stringify(stored));
}

export async function checkCertificates(
  cluster: TestCluster,
): Promise<{ code: number | null; certificates: any[]; findings: any[] }> {
  const { code, json } = await cluster.cli.run('certs', 'check', cluster.name, '-o', 'json');
  return { code, ...json };
}

export async function expectFreshCertificates(cluster: TestCluster): Promise<void> {
  const { code, certificates, findings } = await checkCertificates(cluster);
  expect([code, findings, certificates.filter(({ daysLeft }) => daysLeft < 364)]).toEqual([0, [], []]);
}
