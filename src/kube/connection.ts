import type { Duplex } from 'node:stream';

/** Opens a byte stream to a port that may have no direct route: through SSH, or a published port. */
export type Dial = (signal: AbortSignal) => Promise<Duplex>;

/** How to reach one TLS server and who to be there. Keys and certificates are PEM. */
export interface Connection {
  /** Names the server in messages, and is dialled unless `dial` is given. */
  readonly url: string;
  readonly dial?: Dial;
  readonly ca?: string;
  /** The name to expect in the server's certificate, when it is not the URL's host. */
  readonly serverName?: string;
  /** Only ever set by the user's own kubeconfig. */
  readonly skipTlsVerify?: boolean;
  /** The namespace of a kubeconfig's context. */
  readonly namespace?: string;
  readonly cert?: string;
  readonly key?: string;
  /** Headers that authenticate a request. Asked for every time, so that tokens can expire. */
  readonly authorize?: () => Promise<Readonly<Record<string, string>>>;
}
