// In place of SshHosts: logins to simulated machines, which take only the keys that they list.
import { readFileSync } from 'node:fs';
import { holdsKey } from '../../src/host/ssh/authorized-keys.ts';
import type { SshOptions } from '../../src/host/ssh/hosts.ts';
import { parsePublicKey } from '../../src/host/ssh/known-hosts.ts';
import { SlipwayError } from '../../src/model/error.ts';
import { AUTHORIZED_KEYS } from '../sim/keys.ts';
import { textOf } from '../sim/provider.ts';
import type { Simulator } from '../sim/simulator.ts';

export function loginsTo(simulator: Simulator, { settings }: SshOptions) {
  const keyFor = ({ keyFile = settings.keyFile }: any) => parsePublicKey(readFileSync(`${keyFile}.pub`, 'utf8'))!;
  const host = (machine: string, entry: any) => {
    const { address } = entry;
    let isIn = false;
    return {
      name: machine,
      async exec(command: string[], { input, purpose, signal }: any) {
        isIn ||= holdsKey(simulator.world.machines[address]!.files[AUTHORIZED_KEYS]!, keyFor(entry));
        if (!isIn)
          throw new SlipwayError(`${machine} refuses the key.`, { code: 'SSH_KEY_REFUSED', fix: 'Give another.' });
        return simulator.send(
          { kind: 'host', cluster: '', machine, address, command, purpose, input: textOf(input) },
          signal,
        );
      },
    };
  };
  return {
    host,
    loginTo: async (entry: unknown) => ({
      hop: { user: 'root' },
      offers: [{ key: keyFor(entry) }],
      taken: keyFor(entry),
    }),
    skippedMatches: async () => [],
    close: async () => undefined,
  };
}
