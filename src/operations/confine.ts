import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { refuseOnErrors } from '../model/error.ts';
import type { LoadedSpec } from '../spec/load.ts';
import { type Bounds, BOUNDS_VARIABLE, isInside } from '../util/confined.ts';
import type { Environment } from '../util/process.ts';
import { type Allowance, confinementFindings, isReserved } from './confine-rules.ts';
import type { Context } from './context.ts';
import { type Given, type LoadOptions, loadSpec } from './load-spec.ts';

export { confinementFindings, REMOTE_PROVIDERS } from './confine-rules.ts';

/** All that a spec may use whose author is not trusted with this computer: a tenant's, or a Cluster resource. */
export interface Confinement extends Allowance {
  /** The author's credentials and settings. A relative path in one starts from the first folder. */
  readonly variables: Readonly<Record<string, string>>;
}

/** What this computer's own programs and downloads need. No spec can refer to them. */
const INHERITED =
  /^(PATH|LANG|LC_ALL|TZ|TMPDIR|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|GIT_SSL_CAINFO|(https?|no)_proxy|(HTTPS?|NO)_PROXY)$/;
const OF_ENGINE = /^(CONTAINERS?_|DOCKER_|XDG_|DBUS_SESSION_BUS_ADDRESS$)/;
/** Variables whose value Slipway opens as a file. */
const PATHS =
  /^(OS_(CACERT|CERT|KEY|CLIENT_(CONFIG|SECURE)_FILE)|AZURE_(CLIENT_CERTIFICATE_PATH|FEDERATED_TOKEN_FILE)|AWS_CA_BUNDLE|BMC_CA_FILE)$/;

function ownVariables({ variables, folders }: Confinement): Record<string, string> {
  const entries = Object.entries(variables).flatMap(([name, value]): [string, string][] => {
    if (isReserved(name)) return [];
    if (!PATHS.test(name)) return [[name, value]];
    const path = resolve(folders[0] ?? '/', value);
    return isInside(folders, path) ? [[name, path]] : [];
  });
  return Object.fromEntries(entries);
}

/** The container engine finds its storage and settings from the real home. */
function engineVariables(env: Environment): Environment {
  const home = env['HOME'] || homedir();
  return {
    XDG_DATA_HOME: join(home, '.local', 'share'),
    XDG_CONFIG_HOME: join(home, '.config'),
    // Podman refuses to run if this names a folder without the file.
    ...(existsSync(join(home, '.docker', 'config.json')) && { DOCKER_CONFIG: join(home, '.docker') }),
    ...Object.fromEntries(Object.entries(env).filter(([name]) => OF_ENGINE.test(name))),
  };
}

/** The context with an environment that has the author's variables, an empty home and no ambient credential. */
export function confine(context: Context, confinement: Confinement): Context {
  const own = ownVariables(confinement);
  const bounds: Bounds = { folders: confinement.folders, own: Object.keys(own) };
  const home = join(context.cacheDirectory, 'empty-home');
  const hasEngine = confinement.providers.includes('local');
  if (hasEngine) mkdirSync(home, { recursive: true, mode: 0o700 });
  const env = {
    ...own,
    ...Object.fromEntries(Object.entries(context.env).filter(([name]) => INHERITED.test(name))),
    ...(hasEngine && engineVariables(context.env)),
    HOME: home,
    [BOUNDS_VARIABLE]: JSON.stringify(bounds),
  };
  return { ...context, env };
}

/** Throws SPEC_CONFINED, with a finding for each field that reaches too far. */
export const refuseUnconfined = (spec: LoadedSpec, allowance: Allowance): void =>
  refuseOnErrors(confinementFindings(spec, allowance), { badInput: true });

/** Reads a file of any format. `given.file` is a path in one of the folders, from which relative paths start. */
export async function loadConfined(
  given: Exclude<Given, string>,
  confinement: Confinement,
  options: Omit<LoadOptions, 'env' | 'folders'> = {},
): Promise<LoadedSpec> {
  const spec = await loadSpec(given, { ...options, env: ownVariables(confinement), folders: confinement.folders });
  refuseUnconfined(spec, confinement);
  return spec;
}
