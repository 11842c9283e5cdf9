import type { Duplex } from 'node:stream';
import ssh2, { type Client, type ServerHostKeyAlgorithm } from 'ssh2';
import { excerpt, Failure } from './failure.ts';
import type { Offers } from './keyring.ts';
import { keyOfBlob, type PublicKey } from './known-hosts.ts';
import type { Hop } from './route.ts';
import type { Trust } from './trust.ts';

const PING_EVERY_MS = 2000;

const ALGORITHMS: Readonly<Record<string, readonly ServerHostKeyAlgorithm[]>> = {
  'ssh-ed25519': ['ssh-ed25519'],
  'ecdsa-sha2-nistp256': ['ecdsa-sha2-nistp256'],
  'ecdsa-sha2-nistp384': ['ecdsa-sha2-nistp384'],
  'ecdsa-sha2-nistp521': ['ecdsa-sha2-nistp521'],
  'ssh-rsa': ['rsa-sha2-512', 'rsa-sha2-256'],
};

export const KEY_TYPES: readonly string[] = Object.keys(ALGORITHMS);

export interface Attempt {
  readonly hop: Hop;
  readonly keys: Offers;
  readonly trust: Trust;
  /** The types of host key to ask for, in order. */
  readonly types: readonly string[];
  onHostKey(key: PublicKey): void;
  /** Told which of the user's keys the host took. */
  onLogin(key: PublicKey): void;
}

export function keysRefused(
  { user, keyFiles }: Hop,
  { offers, obstacles }: Offers,
  tried: number,
  methods: readonly string[] = ['publickey'],
): Failure {
  const [obstacle] = obstacles;
  const hindrance = obstacles.map(({ message }) => message).join('; ');
  if (offers.length === 0) {
    const paths = keyFiles.map(({ path }) => path).join(', ');
    const reason = hindrance || (paths ? `no agent holds a key, and there is none at ${paths}` : 'no key is named');
    return new Failure(
      obstacle?.problem.code ?? 'SSH_NO_KEY',
      `cannot be logged in to as ${user}: ${reason}.`,
      obstacle?.problem.fix ?? `Set provider.ssh.keyFile${paths && ', or add a key to your agent with ssh-add'}.`,
    );
  }
  if (!methods.includes('publickey')) {
    return new Failure(
      'SSH_KEY_REFUSED',
      `asks ${user} for ${excerpt(methods.join(' or '))}, and Slipway logs in with a key alone.`,
      'Let this user log in with only a key: see PubkeyAuthentication and AuthenticationMethods in its sshd_config.',
    );
  }
  const labels = offers.slice(0, tried).map(({ label }) => label);
  const early = tried < offers.length ? ` It hung up before ${offers.length - tried} more could be tried.` : '';
  return new Failure(
    'SSH_KEY_REFUSED',
    `refuses the user ${user} with ${labels.length === 1 ? 'the key' : 'the keys'} ${labels.join(', ')}.${early}${hindrance && ` Not tried: ${hindrance}.`}`,
    `Set user and keyFile in the spec, or add the public key to the authorized_keys of ${user} on the host.`,
  );
}

function handshakeFailed(greeting: string, reason: string | undefined, port: number): Failure {
  const fix = 'Check the address and the port.';
  if (/^SSH-/m.test(greeting)) {
    if (reason === undefined)
      return new Failure(
        'SSH_TIMEOUT',
        'runs SSH, but did not finish the login in time.',
        "Check its load and sshd's log, and that full-size packets reach it.",
        { transient: true },
      );
    if (/no matching|not supported/i.test(reason))
      return new Failure(
        'SSH_HANDSHAKE_FAILED',
        `shares no algorithm with Slipway: ${excerpt(reason)}.`,
        "Allow OpenSSH's default algorithms in its sshd_config.",
      );
  } else if (greeting && !/MaxStartups|Not allowed at this time/.test(greeting)) {
    return new Failure(
      'SSH_NOT_SSH',
      `answers on port ${port} with something other than SSH: "${excerpt(greeting.split('\n')[0] ?? '').slice(0, 60)}".`,
      fix,
    );
  } else if (reason === undefined) {
    return new Failure('SSH_NOT_SSH', `accepts connections on port ${port}, but sends no SSH greeting.`, fix, {
      transient: true,
    });
  }
  return new Failure(
    'SSH_CONNECTION_CLOSED',
    `closes the connection before the login: ${excerpt(reason)}.`,
    "Check the port, and see sshd's log for MaxStartups or a ban of this computer.",
    { transient: true },
  );
}

/** Checks the host's key and logs in over an open socket, which is destroyed if that fails. */
export function logIn(
  socket: Duplex,
  { hop, keys, trust, types, onHostKey, onLogin }: Attempt,
  deadline: AbortSignal,
): Promise<Client> {
  return new Promise((resolve, reject) => {
    const client = new ssh2.Client();
    let greeting = '';
    let tried = 0;
    let methods: readonly string[] | undefined;
    let settled = false;
    const fail = (failure: Failure): void => {
      if (settled) return;
      settled = true;
      reject(failure);
      socket.destroy();
    };
    const expire = (): void => fail(handshakeFailed(greeting, undefined, hop.port));
    const listen = (chunk: Buffer): void =>
      void (greeting = (greeting + chunk.toString('latin1', 0, 4096)).slice(0, 4096));
    client.on('error', (error) => {
      // After a key that cannot sign, ssh2 goes on to the next.
      if (error.level === 'agent' || error.message.startsWith('Error signing')) return;
      const refused = error.level === 'client-authentication' || /too many authentication/i.test(error.message);
      fail(refused ? keysRefused(hop, keys, tried, methods) : handshakeFailed(greeting, error.message, hop.port));
    });
    client.on('close', () => fail(handshakeFailed(greeting, 'it hung up', hop.port)));
    client.on('ready', () => {
      settled = true;
      socket.off('data', listen);
      const taken = keys.offers[tried - 1];
      if (taken) onLogin(taken.key);
      resolve(client);
    });
    client.connect({
      sock: socket,
      username: hop.user,
      readyTimeout: 0,
      // The pings only provoke traffic. Behind an upload their answers come late, so silence is judged elsewhere.
      keepaliveInterval: PING_EVERY_MS,
      keepaliveCountMax: Number.MAX_SAFE_INTEGER,
      algorithms: {
        serverHostKey: types.flatMap((type) => ALGORITHMS[type] ?? []),
        // AES runs in hardware; ssh2's ChaCha20 is far slower.
        cipher: [
          'aes128-gcm@openssh.com',
          'aes256-gcm@openssh.com',
          'aes128-ctr',
          'aes256-ctr',
          'aes192-ctr',
          'chacha20-poly1305@openssh.com',
        ],
      },
      hostVerifier(blob: Buffer): boolean {
        const key = keyOfBlob(Buffer.from(blob));
        onHostKey(key);
        const objection = trust.objectionTo(key);
        if (objection) fail(objection);
        return !objection;
      },
      authHandler(left, _partial, next) {
        methods = left ?? undefined;
        const offer = methods && !methods.includes('publickey') ? undefined : keys.offers[tried];
        if (!offer) return fail(keysRefused(hop, keys, tried, methods));
        tried++;
        return next(offer.method);
      },
    });
    socket.on('data', listen);
    if (deadline.aborted) expire();
    else deadline.addEventListener('abort', expire, { once: true });
  });
}
