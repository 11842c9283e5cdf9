import { SlipwayError } from '../model/error.ts';
import { expectSuccess, Http, type Response, shown, smallBody } from '../release/upstream/http.ts';
import type { Environment } from '../util/process.ts';
import { MANIFEST_LIMITS } from '../util/yaml.ts';

export interface Surroundings {
  readonly env: Environment;
  readonly signal: AbortSignal;
}

export interface Page {
  readonly bytes: Buffer;
  header(name: string): string | undefined;
}

export interface WebCall {
  readonly headers?: Readonly<Record<string, string>>;
  /** May throw a better error than the status alone gives. */
  readonly inspect?: (response: Response) => void;
}

/** The downloader's own advice is about a cluster's spec, which these commands do not have. */
const FIXES: Readonly<Record<string, string>> = {
  DOWNLOAD_UNREACHABLE: 'Check the network and HTTPS_PROXY, or name a local repository in clusterctl.yaml.',
  DOWNLOAD_UNTRUSTED: "Check the URL, and name the server's CA in NODE_EXTRA_CA_CERTS.",
  DOWNLOAD_FAILED: 'Repeat the command later.',
  DOWNLOAD_DENIED: 'Check the URL, and the token if the repository needs one.',
};

/** Nothing if the server says that it does not exist. A failure is final: the call has been repeated already. */
export async function findPage(url: URL, { env, signal }: Surroundings, call: WebCall = {}): Promise<Page | undefined> {
  const attempt = async (http: Http): Promise<Page | undefined> => {
    const response = await http.send(url, { headers: call.headers ?? {} });
    if (response.status === 404) return undefined;
    call.inspect?.(response);
    return { bytes: await smallBody(await expectSuccess(response), MANIFEST_LIMITS.maxBytes), header: response.header };
  };
  try {
    return await Http.use({ env, signal, attempts: 3 }, (http) => http.retrying(() => attempt(http)));
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    throw new SlipwayError(error.message, { ...error.finding, fix: FIXES[error.code] ?? error.finding.fix });
  }
}

export const notOnServer = (url: URL): SlipwayError =>
  new SlipwayError(`${shown(url)} does not exist.`, {
    code: 'DOWNLOAD_NOT_FOUND',
    fix: 'Check the URL.',
    badInput: true,
  });

export async function getBytes(url: URL, surroundings: Surroundings): Promise<Buffer> {
  const page = await findPage(url, surroundings);
  if (!page) throw notOnServer(url);
  return page.bytes;
}
