import { readFileSync } from 'node:fs';

/** A text file that ships in the package's `assets` folder. */
export const readAsset = (name: string): string =>
  readFileSync(new URL(`../../assets/${name}`, import.meta.url), 'utf8');
