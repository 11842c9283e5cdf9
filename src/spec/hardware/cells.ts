import ipaddr from 'ipaddr.js';
import { canonicalAddress, isAddress } from '../../util/cidr.ts';
import { dnsName, isHost, isLabelKey, labelValue } from '../schema/fields.ts';

/** Why a cell cannot be used. It never quotes the cell: with one separator too few, any cell can be the password. */
export class BadCell {
  readonly says: string;
  readonly fix: string;

  constructor(says: string, fix: string) {
    this.says = says;
    this.fix = fix;
  }
}

export type CellReader<T> = (text: string) => T | BadCell;

export const AS_TEXT = 'Format the column as text in the spreadsheet, and type the value again.';
export const SCIENTIFIC = /^\d([.,]\d+)?E\+\d+$/i;

/** Where a dot groups thousands, a spreadsheet takes 192.168.100.200 for a number. */
const notA = (what: string, text: string, fix: string): BadCell =>
  SCIENTIFIC.test(text) || /^\d{1,3}([, ]?\d{3}){3}$/.test(text)
    ? new BadCell(`is a number, which a spreadsheet may have made of ${what}`, AS_TEXT)
    : new BadCell(`is not ${what}`, fix);

export const hostname: CellReader<string> = (text) =>
  dnsName.safeParse(text.toLowerCase()).data ??
  new BadCell('is not a DNS name', 'Use letters, digits, "-" and ".", and begin and end with a letter or digit.');

export const address: CellReader<string> = (text) =>
  isAddress(text)
    ? canonicalAddress(text)
    : notA('an IP address', text, 'Write one such as 192.0.2.10, with no prefix length and no leading zeros.');

export const addressOrName: CellReader<string> = (text) => (isHost(text) && !isAddress(text) ? text : address(text));

export const prefixLength: CellReader<number> = (text) => {
  const length = isAddress(text) ? ipaddr.parse(text).prefixLengthFromSubnetMask() : /^\/?(\d{1,3})$/.exec(text)?.[1];
  return Number(length) >= 1 && Number(length) <= (isAddress(text) ? 128 : 32)
    ? Number(length)
    : notA('a network mask', text, 'Write one such as 255.255.255.0.');
};

export const addresses: CellReader<string[]> = (text) => {
  const list = text.split(/\s*[|,;]\s*|\s+/);
  return list.every(isAddress)
    ? list.map(canonicalAddress)
    : notA('a list of IP addresses', text, 'Write them with "|" between, as in 192.0.2.53|192.0.2.54.');
};

const MAC = /^(?:\w\w([:-])(?:\w\w\1){4}\w\w|\w{4}\.\w{4}\.\w{4}|\w{12})$/;

export const mac: CellReader<string> = (text) => {
  const digits = text.toLowerCase().replace(/[:.-]/g, '');
  return MAC.test(text) && /^[0-9a-f]{12}$/.test(digits)
    ? digits.replace(/..(?!$)/g, '$&:')
    : notA('a MAC address', text, 'Write six pairs of hex digits, as in 52:54:00:12:34:56.');
};

export const disk: CellReader<string> = (text) =>
  /^\/dev(\/\w[-\w.:+]*)+$/.test(text)
    ? text
    : new BadCell('is not the path of a disk', 'Write one such as /dev/sda or /dev/nvme0n1. Letter case matters.');

export const labels: CellReader<Record<string, string>> = (text) => {
  const pairs = text === '' ? [] : text.split('|').map((pair) => pair.split('=').map((part) => part.trim()));
  const isLabel = ([key = '', value, more]: string[]): boolean =>
    more === undefined && isLabelKey(key) && labelValue.safeParse(value).success;
  if (!pairs.every(isLabel)) {
    return new BadCell('is not a list of Kubernetes labels', 'Write key=value with "|" between, as in type=cp|rack=a.');
  }
  return new Set(pairs.map(([key]) => key)).size === pairs.length
    ? (Object.fromEntries(pairs) as Record<string, string>)
    : new BadCell('gives one label twice', 'Keep one value for each key.');
};

export const vlan: CellReader<number> = (text) => {
  const id = Number(/^(\d{1,4})([.,]0{1,2})?$/.exec(text)?.[1]);
  return id >= 1 && id <= 4094 ? id : new BadCell('is not a number from 1 to 4094', 'Leave it empty for no VLAN.');
};

export const credential: CellReader<string> = (text) => {
  if (/^#(NAME\?|VALUE!|REF!|DIV\/0!|NUM!|ERROR!|N\/A)$/.test(text)) {
    return new BadCell(
      "holds a spreadsheet's error, as text that begins with =, + or - is taken for a formula",
      AS_TEXT,
    );
  }
  return text.includes('\n')
    ? new BadCell('runs over several lines', 'If it begins with a quote, write it as """pass" and not as "pass.')
    : text;
};
