import type { Change, Evidence, Finding } from '../server/api-types.ts';
import { ApiError } from './api.ts';
import { type Child, h, newId } from './dom.ts';
import { capital, subjectText, words } from './format.ts';

const TONES = {
  good: ['healthy', 'ready', 'succeeded', 'passed', 'valid', 'finished'],
  bad: [
    'unhealthy',
    'not-ready',
    'missing',
    'failed',
    'expired',
    'unreadable',
    'error',
    'outage',
    'data-loss',
    'access-loss',
  ],
  warn: [
    'waiting',
    'interrupted',
    'expiring',
    'warning',
    'unknown',
    'not-joined',
    'restart',
    'drain',
    'partly-created',
    'partly-deleted',
  ],
  busy: ['running', 'creating', 'deleting', 'changing'],
};

/** A state in words. The colour and the sign only repeat it. */
export function badge(state: string): HTMLElement {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? 'plain';
  return h('span', { class: `badge ${tone}` }, words(state));
}

/** Slipway's messages put commands in backticks. */
export const prose = (text: string): Child =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h('code', {}, part) : part));

export const muted = (...children: Child[]): HTMLElement => h('span', { class: 'muted' }, children);
export const empty = (...children: Child[]): HTMLElement => h('p', { class: 'empty' }, children);
export const row = (...children: Child[]): HTMLElement => h('div', { class: 'row' }, children);
export const link = (to: string, text: string, look?: string): HTMLElement => h('a', { href: to, class: look }, text);

export function heading(title: string, about: Child = null, ...actions: Child[]): HTMLElement {
  document.title = `${title} · Slipway`;
  return h(
    'div',
    { class: 'heading' },
    h('div', {}, h('h1', {}, title), h('div', { class: 'about' }, about)),
    row(actions),
  );
}

export function section(title: string, ...children: Child[]): HTMLElement {
  const id = newId();
  return h('section', { 'aria-labelledby': id }, h('h2', { id }, title), children);
}

export function table(columns: readonly string[], rows: readonly (readonly Child[])[]): HTMLElement {
  const head = h(
    'tr',
    {},
    columns.map((column) => h('th', { scope: 'col' }, column)),
  );
  const body = rows.map((cells) =>
    h(
      'tr',
      {},
      cells.map((cell) => h('td', {}, cell)),
    ),
  );
  return h('div', { class: 'card scroll' }, h('table', {}, h('thead', {}, head), h('tbody', {}, body)));
}

export const evidenceList = (evidence: readonly Evidence[]): Child =>
  evidence.map(({ source, text }) =>
    h('figure', { class: 'evidence' }, h('figcaption', {}, source), h('pre', {}, text)),
  );

export const findingList = (findings: readonly Finding[]): Child =>
  findings.map(({ severity, code, subject, message, fix, location, evidence = [] }) =>
    h(
      'div',
      { class: `card finding ${severity}` },
      row(
        badge(severity),
        h('code', {}, code),
        subject.name && muted(subjectText(subject)),
        location?.line && muted(`${location.file}, line ${location.line}`),
      ),
      h('p', {}, prose(message)),
      fix && h('p', { class: 'muted' }, prose(fix)),
      evidence.length > 0 && h('details', {}, h('summary', {}, 'Evidence'), evidenceList(evidence)),
    ),
  );

export function problem(error: unknown): HTMLElement {
  const findings = error instanceof ApiError ? error.findings : [];
  const message = error instanceof Error ? error.message : String(error);
  return h(
    'div',
    { role: 'alert' },
    findings.length > 0 ? findingList(findings) : h('p', { class: 'card finding error' }, message),
  );
}

export const changeTable = (changes: readonly Change[]): HTMLElement =>
  table(
    ['Action', 'What', 'Why', 'Disruption'],
    changes.map(({ action, subject, reason, disruption }) => [
      h('b', { class: action }, capital(action)),
      subjectText(subject),
      prose(reason),
      disruption === 'none' ? muted('None') : badge(disruption),
    ]),
  );
