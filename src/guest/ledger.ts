import { generateKey } from '../host/ssh/generate.ts';
import type { ProviderContext } from '../providers/provider.ts';
import type { HostEntry } from '../spec/schema.ts';

export interface KeyPair {
  readonly private: string;
  readonly public: string;
}

/** What a machine is first started with. It is stored before the machine is made, and forgotten once it is ready. */
export interface Seed {
  readonly hostKey: KeyPair;
  /** The fingerprint of the settings that the machine is being made with. */
  readonly shape: string;
}

/** What is known of the machine of one name. */
export interface Guest {
  readonly id: string;
  /** An adopted machine has none here: its key is pinned as those of the user's hosts are. */
  readonly hostKey?: string;
  /** A key that the machine has made for itself, and may be showing already. */
  readonly nextHostKey?: string;
  /** The public half of the cluster's key that it takes. */
  readonly login?: string;
  /** How a machine that another tool made is logged in to. */
  readonly entry?: HostEntry;
  /** Its node addresses. They are set last, so only a machine that has them is ready. */
  readonly addresses?: readonly string[];
}

const LOGIN = 'secret/login';

/** The keys of the machines that a provider makes, as they are stored with the cluster. */
export class Ledger {
  readonly #memory: Pick<ProviderContext, 'recall' | 'remember'>;

  constructor(memory: Pick<ProviderContext, 'recall' | 'remember'>) {
    this.#memory = memory;
  }

  /** There is none before the first machine, nor in a state that `adopt` has rebuilt. */
  get login(): KeyPair | undefined {
    return this.#read(LOGIN);
  }

  async ensureLogin(): Promise<KeyPair> {
    const login = this.login ?? generateKey('slipway');
    await this.#write(LOGIN, login);
    return login;
  }

  seed(name: string): Seed | undefined {
    return this.#read(`secret/seed/${name}`);
  }

  setSeed(name: string, seed: Seed | undefined): Promise<void> {
    return this.#write(`secret/seed/${name}`, seed);
  }

  /** Nothing if it is of another machine than the one with this id. */
  guest({ name, id }: { readonly name: string; readonly id: string }): Guest | undefined {
    const guest = this.#read<Guest>(`guest/${name}`);
    return guest?.id === id ? guest : undefined;
  }

  /** As recorded when the machine of this name became ready. */
  addresses(name: string): readonly string[] | undefined {
    return this.#read<Guest>(`guest/${name}`)?.addresses;
  }

  setGuest(name: string, guest: Guest): Promise<void> {
    return this.#write(`guest/${name}`, guest);
  }

  async forget(name: string): Promise<void> {
    const keys = ['secret/seed', 'guest', 'zone', 'addresses'].map((kind) => `${kind}/${name}`);
    await Promise.all(keys.map((key) => this.#write(key, undefined)));
  }

  #read<T>(key: string): T | undefined {
    const text = this.#memory.recall(key);
    return text ? (JSON.parse(text) as T) : undefined;
  }

  #write(key: string, value: unknown): Promise<void> {
    return this.#memory.remember(key, value === undefined ? '' : JSON.stringify(value));
  }
}
