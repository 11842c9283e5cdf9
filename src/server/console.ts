import { readdirSync, readFileSync, statSync } from 'node:fs';
import { extname, join } from 'node:path';
import type { FastifyInstance } from 'fastify';
import { packagePath } from '../util/assets.ts';

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
};

const FOLDERS = { '/': 'assets/console', '/console/': 'dist/console' };

/** Each file gets a route of its own, so no part of a URL ever becomes a path. */
export function serveConsole(app: FastifyInstance): void {
  for (const [prefix, place] of Object.entries(FOLDERS)) {
    const folder = packagePath(place);
    if (!statSync(folder, { throwIfNoEntry: false })) continue;
    for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
      const type = TYPES[extname(name)];
      if (!type) continue;
      const content = readFileSync(join(folder, name));
      app.get(name === 'index.html' ? prefix : prefix + name, (_, reply) => reply.type(type).send(content));
    }
  }
}
