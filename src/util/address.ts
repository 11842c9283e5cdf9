/** `host:port`, with an IPv6 address in brackets. */
export const hostPort = (host: string, port: number): string => `${host.includes(':') ? `[${host}]` : host}:${port}`;

export const httpsUrl = (host: string, port: number): string => `https://${hostPort(host, port)}`;
