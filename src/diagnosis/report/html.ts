import type { Cause, Diagnosis } from '../../model/cause.ts';
import { describeSubject } from '../../model/finding.ts';
import { readAsset } from '../../util/assets.ts';
import { printable } from '../../util/printable.ts';
import { CONFIDENCE, splitEffects, verdictOf } from './words.ts';

/** How every report begins, which tells it from a file of the user's. */
export const REPORT_START = '<!doctype html>\n<!-- slipway doctor -->\n';

export interface About {
  /** What was examined: a cluster, a kubeconfig or a bundle. */
  readonly title: string;
  readonly fromBundle: boolean;
  readonly time: Date;
}

interface Markup {
  readonly markup: string;
}
type Part = string | number | false | Markup | readonly Markup[];

function markupOf(part: Part): string {
  if (part === false) return '';
  if (typeof part === 'object') return 'markup' in part ? part.markup : part.map(markupOf).join('');
  return printable(String(part)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Escapes every value, unless this function made it. */
const tags = (fixed: TemplateStringsArray, ...parts: readonly Part[]): Markup => ({
  markup: String.raw({ raw: fixed }, ...parts.map(markupOf)),
});

function causeSection({ summary, code, subject, confidence, effects, evidence, fix }: Cause, index: number): Markup {
  const { chain, others } = splitEffects(effects);
  const links = [describeSubject(subject), ...chain].map((link) => tags`<li><span>${link}</span></li>`);
  const quotes = evidence.map(
    ({ source, text }) => tags`<figure><figcaption>${source}</figcaption><pre>${text.trimEnd()}</pre></figure>`,
  );
  return tags`<section aria-labelledby="cause-${index + 1}">
<h2 id="cause-${index + 1}">${summary}</h2>
<p class="quiet"><code>${code}</code> · Confidence: ${confidence}, ${CONFIDENCE[confidence]}</p>
<h3>${effects.length > 0 ? 'From the cause to its effects' : 'Where'}</h3>
<ol class="chain" role="list">${links}</ol>
${others.map((effect) => tags`<p class="quiet">${effect}</p>`)}
${quotes.length > 0 && tags`<h3>Evidence</h3>${quotes}`}
<h3>Fix</h3>
<p class="fix">${fix}</p>
</section>
`;
}

/** One page with no script, that asks for nothing from anywhere. */
export function renderReport(diagnosis: Diagnosis, { title, fromBundle, time }: About): string {
  const { healthy, causes, unchecked } = diagnosis;
  const mood = healthy ? 'healthy' : causes.length > 0 ? 'broken' : 'unsure';
  const gaps = tags`<section aria-labelledby="unchecked">
<h2 id="unchecked">Unchecked</h2>
<ul>${unchecked.map((sentence) => tags`<li>${sentence}</li>`)}</ul>
</section>`;
  const page = tags`<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Diagnosis of ${title}</title>
<style>${{ markup: readAsset('report.css') }}</style>
</head>
<body>
<header>
<h1>Diagnosis of ${title}</h1>
<p class="quiet">Written by Slipway on ${time.toISOString().slice(0, 16).replace('T', ' at ')} UTC</p>
</header>
<main>
<p class="verdict ${mood}">${verdictOf(diagnosis, fromBundle)}</p>
${causes.map(causeSection)}${unchecked.length > 0 && gaps}
</main>
</body>
</html>
`;
  return REPORT_START + page.markup;
}
