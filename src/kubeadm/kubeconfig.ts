import { stringify } from 'yaml';
import type { KeyPair } from '../state/record.ts';

const base64 = (text: string): string => Buffer.from(text).toString('base64');

export function renderKubeconfig(name: string, server: string, ca: string, login: KeyPair | { token: string }): string {
  const user =
    'token' in login
      ? login
      : { 'client-certificate-data': base64(login.certificate), 'client-key-data': base64(login.key) };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority-data': base64(ca) } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  return stringify(config, { version: '1.1', lineWidth: 0 });
}
