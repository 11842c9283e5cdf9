import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A path in Slipway's own package. This code lies two folders below its root, in `src` and in `dist` alike. */
export const packagePath = (name: string): string => fileURLToPath(new URL(`../../${name}`, import.meta.url));

/** A text file that ships in the package's `assets` folder. */
export const readAsset = (name: string): string => readFileSync(packagePath(`assets/${name}`), 'utf8');
