// What npm runs after `npm ci`, before `npm pack`, and in the clone that it makes to install Slipway from git.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';

const { env } = process;
const node = (...args) => execFileSync(process.execPath, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 2] });
const npm = (...args) => node(env.npm_execpath, ...args, '--no-audit', '--no-fund', '--ignore-scripts').trim();

// To build a clone, npm runs `npm install` in it. Under `npm install --global git+URL` that inherits --global, so it
// installs no build tools. Instead it puts a link to the clone, which is about to be removed, in the place where
// Slipway's dependencies were being unpacked. Both are put right here.
const isGlobalFromGit = env._PACOTE_NO_PREPARE_ && (env.npm_config_global || env.npm_config_location === 'global');
const place = isGlobalFromGit && join(npm('root', '--global'), env.npm_package_name);
const isLinked = place && existsSync(place) && realpathSync(place) === realpathSync('.');

if (isLinked) rmSync(place);
if (isGlobalFromGit && !existsSync('node_modules/typescript/lib/typescript.js')) {
  npm('ci', '--global=false', '--location=project', '--prefix=.', '--include=dev');
}
node('scripts/build.js');
node('scripts/declarations.js');
if (isLinked) {
  // The first npm may still be unpacking the same files into that place, so nothing there can be emptied. A whole copy
  // is made beside it, and takes the place by a rename.
  const beside = mkdtempSync(join(dirname(place), '.slipway-copy-'));
  try {
    npm('install', '--global', `--prefix=${beside}`, '--install-links', '.');
    const copy = join(npm('root', '--global', `--prefix=${beside}`), env.npm_package_name);
    for (let attempt = 0; existsSync(copy); attempt++) {
      if (existsSync(place)) renameSync(place, join(beside, `partial-${attempt}`));
      try {
        renameSync(copy, place);
      } catch (error) {
        // It has made the folder again between the two.
        if (error.code !== 'ENOTEMPTY' && error.code !== 'EEXIST') throw error;
      }
    }
  } finally {
    rmSync(beside, { recursive: true, force: true, maxRetries: 5 });
  }
}
