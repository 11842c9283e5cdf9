import { quote } from '../../host/quote.ts';
import { hostPort } from '../../util/address.ts';

export const BALANCER_PORT = 6443;

/** Writes the configuration that the container was made with, unless it has one, and runs HAProxy on it. */
export const BALANCER_COMMAND = `[ -f /etc/haproxy/api.cfg ] || {
  printf %s "$CA" >/etc/haproxy/ca.crt; printf %s "$CONFIG" >/etc/haproxy/api.cfg
}; exec haproxy -W -db -f /etc/haproxy/api.cfg`;

/** On this signal HAProxy starts a new worker, and the old one serves its connections to their end. */
export const reloadScript = (config: string): string => `cd /etc/haproxy
printf %s ${quote(config)} >next.cfg
haproxy -q -c -f next.cfg
mv next.cfg api.cfg
kill -USR2 1`;

/** Passes TLS through to whichever API servers say that they are ready. */
export function balancerConfig(backends: readonly { name: string; address: string }[]): string {
  const bind = backends.some(({ address }) => address.includes(':')) ? `:::${BALANCER_PORT} v4v6` : `:${BALANCER_PORT}`;
  return `global
  maxconn 4000
  nbthread 1
defaults
  mode tcp
  timeout connect 1s
  timeout client 4h
  timeout server 4h
  timeout check 3s
  retries 3
  option redispatch 1
listen api
  bind ${bind}
  balance leastconn
  option httpchk GET /readyz
  default-server check check-ssl verify required ca-file /etc/haproxy/ca.crt verifyhost kubernetes inter 1s fastinter 300ms downinter 300ms rise 1 fall 3
${backends.map(({ name, address }) => `  server ${name} ${hostPort(address, BALANCER_PORT)}`).join('\n')}
`;
}
