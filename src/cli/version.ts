import { readFileSync } from 'node:fs';
import { packagePath } from '../util/assets.ts';

export const ownVersion = (): string =>
  (JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as { version: string }).version;
