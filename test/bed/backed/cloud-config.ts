import { gunzipSync } from 'node:zlib';
import { parse } from 'yaml';
import { quote, quoteAll } from '../../../src/host/quote.ts';

const write = (path: string, content: string | Buffer, mode: string): string =>
  `echo ${Buffer.from(content).toString('base64')} | base64 -d | install -D -m ${mode} /dev/stdin ${quote(path)}`;

function user({ name, shell = '/bin/sh', sudo, ssh_authorized_keys: keys = [] }: any): string[] {
  const rules = [sudo || []].flat().map((rule) => `${name} ${rule}\n`);
  return [
    `id ${quote(name)} >/dev/null 2>&1 || useradd -m -s ${quote(shell)} ${quote(name)}`,
    write(`/etc/sudoers.d/cloud-${name}`, rules.join(''), '440'),
    write(`/home/${name}/.ssh/authorized_keys`, `${keys.join('\n')}\n`, '600'),
    `chown -R ${quote(`${name}:`)} ${quote(`/home/${name}`)}`,
  ];
}

function file({ path, content = '', encoding = '', permissions = '644' }: any): string {
  const bytes = Buffer.from(content, /b(ase)?64/.test(encoding) ? 'base64' : 'utf8');
  const mode = typeof permissions === 'number' ? permissions.toString(8) : permissions;
  return write(path, encoding.startsWith('gz') ? gunzipSync(bytes) : bytes, mode);
}

const command = (each: string | string[]): string =>
  `${quoteAll(Array.isArray(each) ? each.map(String) : ['sh', '-c', each])} || echo 'A command failed.'`;

/** The small part of cloud-init that a light VM has: the host name, users, host keys, files and commands. */
export function cloudConfigScript(userData: string, hostname = 'localhost'): { hostname: string; script: string } {
  const config = (userData.startsWith('#cloud-config') && parse(userData, { version: '1.1' })) || {};
  const keys = Object.entries<string>(config.ssh_keys ?? {}).map(([kind, text]) =>
    write(`/etc/ssh/ssh_host_${kind.replace('_private', '_key').replace('_public', '_key.pub')}`, text, '600'),
  );
  const lines = [
    ...(config.bootcmd ?? []).map(command),
    ...(config.write_files ?? []).map(file),
    ...(config.users ?? []).filter((each: any) => each.name).flatMap(user),
    ...(keys.length > 0 ? keys : [`ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key`]),
    ...(config.runcmd ?? []).map(command),
  ];
  if (userData) {
    const mark = (end: string): string => `echo '-----${end} SSH HOST KEY KEYS-----'`;
    lines.push(mark('BEGIN'), 'for key in /etc/ssh/ssh_host_*_key; do ssh-keygen -yf $key; done', mark('END'));
  }
  return { hostname: String(config.hostname ?? hostname).split('.')[0]!, script: lines.join('\n') };
}
