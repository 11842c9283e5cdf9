import { stringify } from 'yaml';
import type { Group } from '../spec/schema.ts';
import type { KeyPair } from './ledger.ts';

export const GUEST_USER = 'slipway';

const SUDO = 'ALL=(ALL) NOPASSWD:ALL';

/** Only enough to be reached, and the group's accounts, time servers and authorities. All else goes over SSH. */
export function userData(login: string, hostKey: KeyPair, os: Group['os']): string {
  const { users = [], ntpServers = [], trustedCa } = os;
  const keysOf = (name: string | undefined): string[] =>
    users.filter((user) => user.name === name).flatMap(({ sshAuthorizedKeys = [] }) => sshAuthorizedKeys);
  const account = (name: string, keys: readonly string[], sudo: boolean): object => ({
    name,
    shell: '/bin/bash',
    lock_passwd: true,
    ...(sudo && { sudo: SUDO }),
    ...(keys.length > 0 && { ssh_authorized_keys: keys }),
  });
  const named = new Map(users.flatMap(({ name, sudo = true }) => (name && name !== GUEST_USER ? [[name, sudo]] : [])));
  const config = {
    users: [
      'default',
      account(GUEST_USER, [login, ...keysOf(GUEST_USER)], true),
      ...[...named].map(([name, sudo]) => account(name, keysOf(name), sudo)),
    ],
    ...(keysOf(undefined).length > 0 && { ssh_authorized_keys: keysOf(undefined) }),
    ssh_deletekeys: true,
    ssh_keys: { ed25519_private: hostKey.private, ed25519_public: hostKey.public },
    // Without its own name there, sudo waits for DNS each time.
    manage_etc_hosts: 'localhost',
    ...(ntpServers.length > 0 && { ntp: { enabled: true, servers: ntpServers } }),
    ...(trustedCa && {
      ca_certs: { trusted: trustedCa.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) },
    }),
  };
  // cloud-init reads YAML 1.1, in which more words are something other than text.
  return `#cloud-config\n${stringify(config, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false })}`;
}
