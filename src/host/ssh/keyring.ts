import { createPrivateKey } from 'node:crypto';
import ssh2, { type AnyAuthMethod, type BaseAgent, type ParsedKey } from 'ssh2';
import { messageOf } from '../../model/error.ts';
import type { SecretRef } from '../../spec/schema.ts';
import { abortable } from '../../util/deadline.ts';
import { Once } from '../../util/once.ts';
import { asFailure, Failure } from './failure.ts';
import { readOptionalText, readText } from './files.ts';
import { fingerprintOf, keyOfBlob, parsePublicKey, type PublicKey } from './known-hosts.ts';
import type { Hop, KeyFile } from './route.ts';

const MAX_KEY_BYTES = 2 ** 20;
const AGENT_DEADLINE_MS = 3000;

export interface Offer {
  readonly label: string;
  readonly key: PublicKey;
  readonly method: AnyAuthMethod;
}

export interface Offers {
  readonly offers: readonly Offer[];
  /** Why keys that might have worked are not among them. */
  readonly obstacles: readonly Failure[];
}

/** An OpenSSH key file shows its public half even when it is encrypted. */
function publicHalf(text: string): Buffer | undefined {
  const body = /-----BEGIN OPENSSH PRIVATE KEY-----([^-]+)/.exec(text)?.[1];
  if (!body) return parsePublicKey(text)?.blob;
  const bytes = Buffer.from(body, 'base64');
  try {
    let at = 'openssh-key-v1\0'.length;
    for (let field = 0; field < 3; field++) at += 4 + bytes.readUInt32BE(at);
    return bytes.subarray(at + 8, at + 8 + bytes.readUInt32BE(at + 4));
  } catch {
    return undefined;
  }
}

function parseKey(text: string, passphrase?: string): ParsedKey | Error {
  try {
    // ssh2 does not read PKCS #8.
    const key = /BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text)
      ? createPrivateKey({ key: text, passphrase: passphrase ?? '' })
      : undefined;
    const older = key?.export({ format: 'pem', type: key.asymmetricKeyType === 'rsa' ? 'pkcs1' : 'sec1' });
    return ssh2.utils.parseKey(older ?? text.trim(), passphrase) ?? new Error('It holds no key');
  } catch (error) {
    return new Error(messageOf(error));
  }
}

/** Shows one of an agent's keys, so that keys can be offered in our order. */
function narrowed(socket: string, key: ParsedKey): BaseAgent {
  const agent = ssh2.createAgent(socket);
  agent.getIdentities = (callback): void => callback(undefined, [key]);
  return agent;
}

/** The user's private keys. Each is read and decrypted once, however many hosts use it. */
export class Keyring {
  readonly #secret: (reference: SecretRef) => Promise<string>;
  readonly #keys = new Once<ParsedKey | Failure>();
  readonly #agents = new Once<readonly ParsedKey[]>();

  constructor(secret: (reference: SecretRef) => Promise<string>) {
    this.#secret = secret;
  }

  /** Named keys go first, since sshd hangs up after a few refusals. */
  async offersFor(hop: Hop): Promise<Offers> {
    const { user: username, agent: socket = '' } = hop;
    const own = hop.privateKey && parseKey(hop.privateKey);
    if (own && !(own instanceof Error)) {
      const method = { type: 'publickey', username, key: own } as const;
      return { offers: [{ label: "of the cluster's own", key: keyOfBlob(own.getPublicSSH()), method }], obstacles: [] };
    }
    const obstacles: Failure[] = [];
    const held = new Set(
      await this.#agentKeys(socket).catch((error: unknown) => {
        obstacles.push(
          new Failure(
            'SSH_NO_KEY',
            `the agent at ${socket} does not answer (${messageOf(error)})`,
            'Start the agent, or set keyFile.',
          ),
        );
        return [];
      }),
    );
    const fromAgent = (key: ParsedKey, label: string): Offer => {
      held.delete(key);
      return {
        label,
        key: keyOfBlob(key.getPublicSSH()),
        method: { type: 'agent', username, agent: narrowed(socket, key) },
      };
    };
    const fromFile = async ({ path, origin }: KeyFile): Promise<Offer[]> => {
      const text = await (origin === 'spec' ? readText : readOptionalText)(path, MAX_KEY_BYTES).catch(
        (error: unknown) => {
          if (origin === 'spec') asFailure(error);
          obstacles.push(
            new Failure('SSH_NO_KEY', messageOf(error).replace(/\.$/, ''), 'Make the key readable, or set keyFile.'),
          );
        },
      );
      if (text === undefined) return [];
      const blob =
        publicHalf(text) ?? publicHalf((await readOptionalText(`${path}.pub`, MAX_KEY_BYTES).catch(() => '')) ?? '');
      const same = [...held].find((key) => blob?.equals(key.getPublicSSH()));
      if (same) return [fromAgent(same, `${path} (through the agent)`)];
      const key = await this.#keys.get(JSON.stringify([path, hop.passphrase]), () =>
        this.#open(path, text, hop.passphrase),
      );
      if (!(key instanceof Failure))
        return [{ label: path, key: keyOfBlob(key.getPublicSSH()), method: { type: 'publickey', username, key } }];
      obstacles.unshift(key);
      return [];
    };
    const named: Offer[] = [];
    const usual: Offer[] = [];
    for (const file of hop.keyFiles) (file.origin === 'default' ? usual : named).push(...(await fromFile(file)));
    const others = hop.identitiesOnly
      ? []
      : [...held].map((key) => fromAgent(key, `the agent's ${fingerprintOf(keyOfBlob(key.getPublicSSH()))}`));
    return { offers: [...named, ...others, ...usual], obstacles };
  }

  async #open(path: string, text: string, reference: SecretRef | undefined): Promise<ParsedKey | Failure> {
    const plain = parseKey(text);
    if (!(plain instanceof Error) && plain.isPrivateKey()) return plain;
    if (!(plain instanceof Error)) {
      return new Failure(
        'SSH_KEY_INVALID',
        `${path} is a public key, and no agent holds its private half`,
        'Name the private key, which has no ".pub" at its end.',
      );
    }
    if (!/ENCRYPTED/.test(text) && !/encrypted|passphrase/i.test(plain.message)) {
      return new Failure(
        'SSH_KEY_INVALID',
        `${path} is not a private key that Slipway can read`,
        'Use an Ed25519, ECDSA or RSA key as ssh-keygen writes it.',
      );
    }
    if (!reference) {
      return new Failure(
        'SSH_PASSPHRASE_MISSING',
        `${path} is encrypted, and no passphrase is given`,
        `Add it to your agent with ssh-add, or set passphrase: {env: NAME} beside keyFile.`,
      );
    }
    const passphrase = await this.#secret(reference).catch(asFailure);
    const key = parseKey(text, passphrase);
    if (!(key instanceof Error)) return key;
    const source = 'env' in reference ? `$${reference.env}` : reference.file;
    return new Failure(
      'SSH_PASSPHRASE_WRONG',
      `the passphrase in ${source} does not open ${path}`,
      'Correct the passphrase, then repeat the command.',
    );
  }

  async #agentKeys(socket: string): Promise<readonly ParsedKey[]> {
    if (!socket) return [];
    return this.#agents.get(socket, () => {
      const listing = new Promise<ParsedKey[]>((resolve, reject) => {
        ssh2
          .createAgent(socket)
          .getIdentities((error, keys) => (error ? reject(error) : resolve((keys ?? []) as ParsedKey[])));
      });
      return abortable(listing, AbortSignal.timeout(AGENT_DEADLINE_MS));
    });
  }
}
