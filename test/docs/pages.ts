import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Page {
  readonly path: string;
  readonly blocks: readonly { readonly language: string; readonly text: string }[];
  /** What stands between backticks in the running text. */
  readonly spans: readonly string[];
  readonly links: readonly string[];
  /** The anchors of its headings, as GitHub makes them. */
  readonly anchors: readonly string[];
}

const BLOCK = /^```(\w*)\n(.*?)^```$/gms;
const SPAN = /`([^`]+)`/g;

export const filesIn = (folder: string): string[] =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

export const captures = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, it]) => it!);

function read(path: string): Page {
  const whole = readFileSync(path, 'utf8');
  const prose = whole.replace(BLOCK, '');
  const slugs = captures(prose, /^#+ (.*)$/gm).map((title) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
  return {
    path,
    blocks: [...whole.matchAll(BLOCK)].map(([, language, text]) => ({ language: language!, text: text! })),
    spans: captures(prose, SPAN).map((span) => span.replace(/\s+/g, ' ')),
    links: captures(prose.replace(SPAN, ''), /\]\(([^)]+)\)/g).filter((link) => !/^https?:/.test(link)),
    anchors: slugs.map((slug, at) => {
      const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
      return earlier > 0 ? `${slug}-${earlier}` : slug;
    }),
  };
}

export const PAGES = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs').filter((it) => it.endsWith('.md'))].map(read);

/** The arguments of each call of Slipway in a shell sample, also through an alias that the sample sets. */
export function callsIn(script: string): string[][] {
  let text = script.replace(/\\\n/g, ' ').replace(/(^|\s)#.*$/gm, '');
  for (const [line, name, meaning] of text.matchAll(/^alias (\w+)='(.*)'$/gm))
    text = text.replace(line, '').replace(new RegExp(`^${name} `, 'gm'), `${meaning} `);
  return captures(text, /(?:^|\(|npx |\$ |=\S+ )slipway ([^|&>)\n]*)/gm).map((call) =>
    captures(call, /('[^']*'|"[^"]*"|\S+)/g).map((word) => word.replace(/^(['"])(.*)\1$/, '$2')),
  );
}
